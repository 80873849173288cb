"""What the model of internal/testkit/scriptedmodel is asked, and what it then says."""

from interop.processes import HERE, Cluster, ServerTest

MODEL = "scripted"
API_KEY = "interop-key"
QUESTION = "What is the weather in Oslo?"
# It stands in the reasoning, as part of a call that the model only considers.
DECOY = "Lima"
PREAMBLE = "Let me look."
RESULT = "sleet"
ANSWER = "Oslo has sleet."
FORECAST = {"city": "Oslo", "sky": RESULT}
GUESSED_FORECAST = {"city": "Oslo", "sky": "unknown"}


class ScriptedTest(ServerTest):
    cluster: Cluster

    @classmethod
    def setUpClass(cls) -> None:
        folder = HERE.parent / ".cache" / "scripted-model"
        cls.cluster = cls.start_cluster(
            str(folder), f"--served-model-name={MODEL}", api_key=API_KEY
        )
