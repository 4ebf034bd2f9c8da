"""Does Decision Transformer reach its published D4RL scores?"""

from seqrl import Experiment, Results, Study

# Chen et al. (2021) and Amaral (2022). A ? is a digit that could not be read in the thesis.
PUBLISHED = {
    "halfcheetah-medium-replay-v2": ("36.6", "38.8"),
    "halfcheetah-medium-v2": ("42.6", "43.0"),
    "halfcheetah-medium-expert-v2": ("86.8", "90.9"),
    "hopper-medium-replay-v2": ("82.7", "87.6"),
    "hopper-medium-v2": ("67.6", "63.?"),
    "hopper-medium-expert-v2": ("107.6", "111.4"),
    "walker2d-medium-replay-v2": ("66.6", "81.?"),
    "walker2d-medium-v2": ("74.0", "?"),
    "walker2d-medium-expert-v2": ("108.1", "10?.5"),
}

study = Study(Experiment.preset("thesis-dt"), grid={"data": list(PUBLISHED)}, seeds=3)


def beside_published(results: Results) -> str:
    """Your own data has no published figure, and its score is no D4RL score."""
    table = results.table
    if "normalised" not in table:
        return "No trial has a normalised score."
    if "data" not in table:
        table["data"] = results.study["settings"]["data"]
    scores = table.groupby("data", sort=False)["normalised"].agg(["mean", "std"]).round(1)
    scores[["Chen et al.", "thesis"]] = [PUBLISHED.get(name, ("-", "-")) for name in scores.index]
    return f"Normalised scores, on Gymnasium's v5 simulators\n{scores.to_string()}"


if __name__ == "__main__":
    study.main(epilogue=beside_published)
