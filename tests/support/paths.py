from pathlib import Path

TOP = Path(__file__).parents[2]
PROJECTS = TOP / "tests" / "projects"
STAND_IN_DRIVER = TOP / "tests" / "support" / "stand_in_driver.c"
