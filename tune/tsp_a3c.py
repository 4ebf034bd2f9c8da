"""Do context and gating help asynchronous A3C find short tours? Give --data FILE for a map."""

from seqrl import Experiment, Study

study = Study(
    Experiment.preset("tsp-a3c"),
    grid={"model.context": [1, 5], "model.gate": ["none", "gru"]},
    seeds=3,
)

if __name__ == "__main__":
    study.main()
