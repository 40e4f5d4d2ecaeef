"""What `any` is made from, as the tables and copyright files of its sources state it."""

# By Debian package and licence, each wallpaper's copyright holders. One that no copyright file names is left out.
_WALLPAPERS = {
    ("mate-backgrounds", "GPL-2+"): {
        "Aqua": "Charles Barbin",
        "Blinds": "Lennart Poettering, Andrea Cimitan",
        "Dune": "Marco Cogoni, Hylke Bons",
        "Elephants": "Wyng Stancikaite",
        "Flow": "Daniel Galleguillos, Hylke Bons",
        "Garden": "Charles Barbin",
        "GreenMeadow": "Timothy Schellhase, Lapo Calamandrei",
        "GreenTraditional": "l0r4n0n",
        "LadyBird": "Charles Barbin",
        "RainDrops": "blackcombwhistler07",
        "Storm": "Sergey Nazarov",
        "TwoWings": "Charles Barbin, Hylke Bons",
        "Wood": "Jean-François Fortin Tam",
        "YellowFlower": "Charles Barbin",
    },
    ("lomiri-wallpapers", "CC-BY-4.0"): {
        "Picture_0B_by_freespace": 'Trevor "Freespace"',
        "Picture_1A_by_freespace": 'Trevor "Freespace"',
        "Wine_by_Jakkub_Mede": "Jakub Mede",
        "aitzgorri_by_Aitzol_Berasategi": "Aitzol Berasategi",
        "friends_by_Aitzol_Berasategi": "Aitzol Berasategi",
        "life_by_Aitzol_Berasategi": "Aitzol Berasategi",
        "picosdeeuropa_by_Aitzol_Berasategi": "Aitzol Berasategi",
        "sunset_by_Aitzol_Berasategi": "Aitzol Berasategi",
        "umang_by_Abhishek_Mudgal": "Abhishek Mudgal",
    },
    ("lomiri-wallpapers", "CC-BY-SA-4.0"): {
        "Bridge_by_Sander_Klootwijk": "Sander Klootwijk",
        "Dragonfly_by_Bolly": "Bolly",
        "analogpattern_by_Peter_Nerlich": "Peter Nerlich",
        "free_by_Peter_Nerlich": "Peter Nerlich",
        "greentock_by_Peter_Nerlich": "Peter Nerlich",
    },
    ("lomiri-wallpapers", "CC-BY-SA-3.0"): {
        "Fossa_by_Jasper_Roks": "Jasper Roks",
        "Infinite-Sea_by_Aury88": "Aury88",
        "Kleiber_by_Lukas_Baubkus": "Lukas Baubkus",
        "Painting-Colors_by__herobrine7gamer": "HEROBRINE7GAMER",
    },
    ("lomiri-wallpapers", "CC0-1.0"): {"seeding_by_Clements_Engelhardt": "Clemens Engelhardt"},
}
BACKGROUNDS = sorted(name for holders in _WALLPAPERS.values() for name in holders)


def _credit(holders: dict[str, str]) -> str:
    return ", ".join(sorted({name for names in holders.values() for name in names.split(", ")}, key=str.lower))


# Name, licence and credit.
SOURCES = (
    ("DINOv2-small", "Apache-2.0", "Meta AI; Oquab et al., 2023"),
    (
        "Sweet Home 3D furniture libraries, 217 objects",
        "CC-BY-3.0",
        "3dModeling, Asterlil, Aymanslman, B2przemo, Bgamage, Bocko, Cattail, Cezar, Cisco336, DennisH2010, Derte21, "
        "Elhzar, Ericblender7, eTeks, Fabbyone, Gerardbelnder, Giovagiova, Gwinna, Gyrocam, Hilux, Hsdevys, "
        "Jay-Artist, Jo.3D, Kartoffelphantom, Kator Legaz, Krabz, LarryStephenRobb, Leximumxii, LVlittering, MatBot, "
        "Mayollo, Nmn9, North.star, Oldtimer, Priide, Radio hate, Reallusion, Richu, Rodrigoalves123, Rosenth, Ruff, "
        "Scopia, SirOccor, Sizzler, Starapple, TreyClaine, TripleJ, Victorbied, Voodoc, Zema",
    ),
    ("Sweet Home 3D furniture libraries, 67 objects", "CC0", "Sweet Home 3D's contributors"),
    ("Sweet Home 3D furniture libraries, 24 objects", "GPL-2+", "eTeks"),
    ("Quaternius, 141 objects", "CC0, though the copy that was rendered does not state it", "Quaternius"),
    ("Kenney, 76 objects", "CC0", "Kenney"),
    ("FlightGear, 76 objects", "GPL-2+", "FlightGear; creators not recorded"),
    ("0 A.D., 57 objects", "CC-BY-SA-3.0", "Wildfire Games"),
    ("FlightAirMap, 40 objects", "GPL (per model)", "FlightAirMap; creators not recorded"),
    ("pmndrs market, 13 objects", "CC0", "pmndrs market; creators not recorded"),
    ("Gazebo models, 9 objects", "CC-BY-3.0", "Gazebo models; creators not recorded"),
    *(
        (f"Debian's {package}, {len(holders)} of its pictures", licence, _credit(holders))
        for (package, licence), holders in _WALLPAPERS.items()
    ),
)
