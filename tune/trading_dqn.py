"""Do context and gating help the thesis's transformer DQN on prices? Give --data FILE."""

from seqrl import Experiment, Study

study = Study(
    Experiment.preset("thesis-dqn-trading"),
    grid={"model.context": [1, 5], "model.gate": ["none", "highway"]},
    seeds=5,
)

if __name__ == "__main__":
    study.main()
