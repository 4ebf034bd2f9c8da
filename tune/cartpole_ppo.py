"""Do context and gating help the thesis's transformer PPO on CartPole?"""

from seqrl import Experiment, Study

study = Study(
    Experiment.preset("thesis-ppo-cartpole"),
    grid={"model.context": [1, 5], "model.gate": ["none", "highway"]},
    seeds=5,
)

if __name__ == "__main__":
    study.main()
