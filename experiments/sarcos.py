"""SARCOS: HGNN's regression comparison, with 2,000 rows for each of the seven torques."""

from experiments import common

if __name__ == "__main__":
    parser = common.parser("sarcos", __doc__)
    common.add_multitask(parser)
    raise SystemExit(common.main(parser, common.multitask_table))
