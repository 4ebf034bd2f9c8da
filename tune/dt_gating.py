"""What do gates gain Decision Transformer, and cost in parameters and time?"""

from seqrl import Experiment, Study

DATA = [
    f"{env}-{kind}-v2"
    for env in ("halfcheetah", "hopper", "walker2d")
    for kind in ("medium-replay", "medium", "medium-expert")
]
study = Study(
    Experiment.preset("thesis-dt"), grid={"data": DATA, "model.gate": ["none", "highway"]}, seeds=3
)

if __name__ == "__main__":
    study.main()
