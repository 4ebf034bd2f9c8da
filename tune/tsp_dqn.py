"""Does DQN with a policy network find shorter tours by composing them, or by appending?"""

from seqrl import Experiment, Study

study = Study(Experiment.preset("tsp-dqn"), grid={"search.mode": ["compose", "append"]}, seeds=5)

if __name__ == "__main__":
    study.main()
