"""Which tree of Inception blocks does decoupled soft-Q find? Give --data TRAIN.csv."""

from seqrl import Experiment, Study

study = Study(Experiment.preset("nas-soft-q"), seeds=3)

if __name__ == "__main__":
    study.main()
