"""Does Decision Transformer earn the return that it is asked for?"""

from seqrl import Experiment, Study

DATA = [
    f"{env}-{kind}-v2"
    for env in ("halfcheetah", "hopper", "walker2d")
    for kind in ("medium-replay", "medium", "medium-expert")
]
study = Study(
    Experiment.preset("thesis-dt").with_settings({"dt.target_sweep": 10}),
    grid={"data": DATA},
    seeds=3,
)

if __name__ == "__main__":
    study.main()
