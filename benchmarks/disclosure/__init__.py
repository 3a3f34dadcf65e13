"""How many ordinary questions the Shield lets a model answer, and how its verdicts compare with ACRO's."""
