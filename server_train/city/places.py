"""Car parks, pharmacies and cafés, spread over five districts."""

import math

import numpy as np

CENTRE = (52.6638, -8.6267)
CAMPUS = (52.6736, -8.5724)
DISTRICTS = {
    "campus": CAMPUS,
    "centre": CENTRE,
    "docklands": (52.6545, -8.6480),
    "millfield": (52.6770, -8.6150),
    "fairgreen": (52.6510, -8.5990),
}
KM_PER_DEGREE = 111.2

SIDES = ["North", "South", "East", "West", "Gate", "Square", "Market", "Station", "Riverside"]
FIRST_WORDS = ["Copper", "Willow", "Amber", "Harbour", "Linen", "Juniper", "Slate", "Meadow", "Silver", "Bramble"]
SECOND_WORDS = {
    "cafe": ["Kettle", "Spoon", "Crumb", "Lantern", "Saucer", "Pantry", "Whisk"],
    "pharmacy": ["Cross", "Leaf", "Well", "Bridge", "Corner"],
}
SUFFIXES = {"parking": "Car Park", "pharmacy": "Pharmacy", "cafe": "Café"}
PROVIDERS = {
    "parking": ["Kerbline Parking", "Baywise", "Stonearch Estates"],
    "pharmacy": ["Mortarwell Chemists", "Greenvial Group", "Tansy Health"],
    "cafe": ["Weirside Roasters", "Early Crust Bakeries", "Third Pour", "Teacosy Co-op"],
}
OPENINGS = {
    "parking": ["A car park in {} with {} and {}.", "Parking spaces for drivers in {}, with {} and {}."],
    "pharmacy": ["A pharmacy in {} offering {} and {}.", "Medicines and health advice in {}, plus {} and {}."],
    "cafe": ["A café in {} known for {} and {}.", "Coffee and a seat in {}, with {} and {}."],
}
FEATURES = {
    "parking": {
        "covered": "sheltered bays under a roof",
        "ev-charging": "chargers for electric cars",
        "accessible": "wide step-free bays",
        "long-stay": "all-day tickets for commuters",
    },
    "pharmacy": {
        "prescriptions": "repeat prescriptions",
        "vaccines": "seasonal flu vaccines",
        "baby-care": "baby care remedies",
        "sports-injury": "sports injury relief",
    },
    "cafe": {
        "espresso": "freshly roasted espresso",
        "bakery": "warm scones from the oven",
        "vegan": "vegan breakfast bowls",
        "workspace": "quiet tables for laptops",
        "terrace": "a sunny garden terrace",
    },
}
HOURS = {
    "parking": ["24/7", "24/7", "06:00-01:00", "07:00-23:00"],
    "pharmacy": ["Mo-Sa 09:00-18:00; PH off", "Mo-Fr 08:30-20:00; Sa,Su 10:00-18:00", "08:00-22:00", "24/7"],
    "cafe": ["07:00-17:00", "Mo-Sa 07:30-16:00; PH off", "Mo-Fr 07:00-18:00; Sa,Su 08:00-15:00", "08:00-00:30"],
}
PRICES = {"parking": (0.8, 3.5), "pharmacy": (4.0, 12.0), "cafe": (2.6, 4.8)}
ROTATION = ["cafe", "parking", "pharmacy", "cafe"]


def make_places(rng: np.random.Generator, count: int) -> list[dict[str, str]]:
    """Rows of items.csv, each with one more key, `district`."""
    # The smart-parking scenario needs a choice of campus car parks at any size.
    plan = [("parking", "campus")] * 3
    plan += [(ROTATION[i % len(ROTATION)], list(DISTRICTS)[i % len(DISTRICTS)]) for i in range(count - 3)]
    unused: dict[str, list[str]] = {}
    rows = []
    for category, district in plan:
        pool = unused.setdefault(district if category == "parking" else category, [])
        if not pool:
            pool.extend(_names(rng, category, district))
        rows.append(_place(rng, category, district, pool.pop(0)))
    return rows


def _names(rng: np.random.Generator, category: str, district: str) -> list[str]:
    if category == "parking":
        return [f"{district.title()} {side}" for side in SIDES]
    names = [f"{first} {second}" for first in FIRST_WORDS for second in SECOND_WORDS[category]]
    return [str(name) for name in rng.permutation(names)]


def _place(rng: np.random.Generator, category: str, district: str, name: str) -> dict[str, str]:
    tags = rng.choice(list(FEATURES[category]), 2, replace=False)
    if name == "Campus North" and "covered" not in tags:
        tags[0] = "covered"  # Rain needs a sheltered choice on campus, whatever the seed.
    area = f"the {district} area"
    latitude, longitude = DISTRICTS[district]
    north, east = rng.uniform(-0.45, 0.45, 2) / KM_PER_DEGREE
    return {
        "item": f"{category}-{name.lower().replace(' ', '-')}",
        "title": f"{name} {SUFFIXES[category]}",
        "description": str(rng.choice(OPENINGS[category])).format(area, *(FEATURES[category][tag] for tag in tags)),
        "category": category,
        "tags": "|".join(tags),
        "provider": rng.choice(PROVIDERS[category]),
        "price": f"{round(rng.uniform(*PRICES[category]), 1):.2f}",
        "latitude": f"{latitude + north:.5f}",
        "longitude": f"{longitude + east / math.cos(math.radians(latitude)):.5f}",
        "radius_km": f"{rng.uniform(1.4, 1.6) if category == 'parking' else rng.uniform(2, 5):.1f}",
        "opening_hours": rng.choice(HOURS[category]),
        "timezone": "Europe/Dublin",
        "country": "IE",
        "district": district,
    }
