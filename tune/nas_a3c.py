"""Which tree of Inception blocks does decoupled A3C find? Give --data TRAIN.csv."""

from seqrl import Experiment, Study

study = Study(Experiment.preset("nas-a3c"), seeds=3)

if __name__ == "__main__":
    study.main()
