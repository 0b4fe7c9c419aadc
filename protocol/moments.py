"""The context tokens of a local time, the same in training and on the device."""

PART_OF_DAY = "#part of day"
DAY_OF_WEEK = "#day of week"

PARTS = (
    ("night",) * 5 + ("morning",) * 6 + ("midday",) * 3 + ("afternoon",) * 4 + ("evening",) * 5 + ("night",)
)  # by hour
DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
