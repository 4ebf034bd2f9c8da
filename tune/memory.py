"""Does a transformer, an LSTM or an MLP remember best? Give --env for your own task."""

from seqrl import Experiment, Study

study = Study(
    Experiment.preset("recall-ppo").with_settings({"steps": 20_000}),
    grid={"model.kind": ["transformer", "lstm", "mlp"], "model.context": [1, 8]},
    seeds=5,
)

if __name__ == "__main__":
    study.main()
