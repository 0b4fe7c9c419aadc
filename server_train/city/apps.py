"""Apps in six categories, each with its own vocabulary so that topics can be found."""

from datetime import date, timedelta

import numpy as np

FIRST_WORDS = ["Pocket", "Bright", "Nimble", "Daily", "Tiny", "Clever", "Steady", "Lucky"]
SECOND_WORDS = {
    "transport": ["Route", "Transit", "Commute", "Wheels"],
    "games": ["Quest", "Dragon", "Tiles", "Arcade"],
    "fitness": ["Stride", "Pulse", "Coach", "Reps"],
    "finance": ["Ledger", "Purse", "Coin", "Budget"],
    "music": ["Chord", "Tempo", "Groove", "Tuner"],
    "study": ["Scholar", "Notebook", "Tutor", "Recall"],
}
PROVIDERS = {
    "transport": ["Hopline Mobility", "Estuary Wayfinding", "Tinwhistle Labs"],
    "games": ["Damp Goblin Games", "Pixel Currach", "Ninth Heron Studio"],
    "fitness": ["Secondwind Digital", "Hillrep", "Tinwhistle Labs"],
    "finance": ["Tallystick Money", "Rainy Jar", "Quillstack Software"],
    "music": ["Reedbed Audio", "Offbeat Otter", "Ninth Heron Studio"],
    "study": ["Marginalia Learning", "Owlhour", "Quillstack Software"],
}
PURPOSES = {
    "transport": ["Plan every journey across the city", "Travel to work without the traffic"],
    "games": ["Play through hundreds of levels", "Beat the high score in a game you can play anywhere"],
    "fitness": ["Train harder and track every workout", "Build a healthy exercise habit"],
    "finance": ["See where your money goes each month", "Keep your bank accounts and spending in order"],
    "music": ["Listen to the songs and artists you love", "Discover new music, albums and sounds"],
    "study": ["Learn faster and get ready for exams", "Stay on top of lectures and coursework"],
}
FEATURES = {
    "transport": {"bus": "live bus arrivals", "rail": "train timetables", "bike": "bike hire", "taxi": "taxi fares"},
    "games": {"puzzle": "logic puzzles", "racing": "kart races", "strategy": "castle battles", "cards": "card duels"},
    "fitness": {"running": "running plans", "yoga": "yoga classes", "gym": "weights logs", "swim": "lap counts"},
    "finance": {"budget": "weekly budgets", "savings": "savings goals", "bills": "bill alerts", "tax": "tax returns"},
    "music": {"radio": "live radio", "playlists": "playlists", "guitar": "guitar chords", "gigs": "gig listings"},
    "study": {"flashcards": "flashcards", "maths": "maths drills", "notes": "shared notes", "essays": "essay outlines"},
}
CLOSINGS = ["{} with {} and {}.", "{}. Includes {} and {}.", "{}, thanks to {} and {}."]
MIN_AGES = {"Everyone": "", "Teen": "13", "Mature": "17"}
ELEMENTS = ["Users Interact", "Shares Location", "In-App Purchases"]


def make_apps(rng: np.random.Generator, count: int) -> list[dict[str, str]]:
    """Rows of items.csv, with the categories taking turns."""
    names = {
        category: rng.permutation([f"{first} {second}" for first in FIRST_WORDS for second in seconds])
        for category, seconds in SECOND_WORDS.items()
    }
    rows = []
    for index in range(count):
        turn, column = divmod(index, len(names))
        category = list(names)[column]
        rows.append(_app(rng, category, str(names[category][turn % len(names[category])])))
    return rows


def _app(rng: np.random.Generator, category: str, name: str) -> dict[str, str]:
    tags = rng.choice(list(FEATURES[category]), 2, replace=False)
    features = [FEATURES[category][tag] for tag in tags]
    audience = rng.choice(list(MIN_AGES), p=[0.5, 0.35, 0.15]) if category == "games" else "Everyone"
    heavy = category in ("games", "music")
    free = rng.random() < 0.75
    return {
        "item": f"app-{name.lower().replace(' ', '-')}",
        "title": name,
        "description": str(rng.choice(CLOSINGS)).format(rng.choice(PURPOSES[category]), *features),
        "category": category,
        "tags": "|".join(tags),
        "provider": rng.choice(PROVIDERS[category]),
        "content_rating": audience,
        "ads": "true" if free and rng.random() < 0.6 else "false",
        "price": "0" if free else rng.choice(["0.99", "1.99", "2.99", "4.99"]),
        "interactive_elements": "|".join(element for element in ELEMENTS if rng.random() < 0.35),
        "updated": (date(2024, 1, 1) + timedelta(days=int(rng.integers(760)))).isoformat(),
        "size": str(int(rng.lognormal(18.3 if heavy else 16.8, 0.6))),
        "networks": "wifi|5g" if heavy and rng.random() < 0.3 else "wifi|4g|5g",
        "min_bandwidth_kbps": rng.choice(["512", "1500", "4000"] if heavy else ["32", "64", "256"]),
        "platforms": rng.choice(["android|ios", "android", "ios"], p=[0.8, 0.12, 0.08]),
        "languages": rng.choice(["en", "en|ga", "en|pl", "en|ga|fr"]),
        "min_age": MIN_AGES[audience],
        "packages": rng.choice(["basic|student|premium", "student|premium", "premium"], p=[0.8, 0.12, 0.08]),
        "latency_ms": str(int(rng.lognormal(4.4, 0.5))),
        "availability": f"{rng.uniform(0.95, 0.9999):.4f}",
    }
