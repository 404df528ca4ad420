"""Office-Caltech-10: HGNN's comparison with the four domains as tasks, or adaptation on the 12 pairs."""

from experiments import common

if __name__ == "__main__":
    raise SystemExit(common.main(common.two_study_parser("office_caltech", __doc__), common.two_studies))
