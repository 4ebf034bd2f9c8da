"""Does Decision Transformer need more than the present step?"""

from seqrl import Experiment, Study

DATA = [
    f"{env}-{kind}-v2"
    for env in ("halfcheetah", "hopper", "walker2d")
    for kind in ("medium-replay", "medium", "medium-expert")
]
study = Study(
    Experiment.preset("thesis-dt"), grid={"data": DATA, "model.context": [1, 20]}, seeds=3
)

if __name__ == "__main__":
    study.main()
