"""Compose the text that train_tiny_model.py trains on.

A model this small cannot learn a language, but it can memorize a few answers, and learn
to say that it does not know the rest. So the answers are fixed and the questions vary.
"""

import random
import re
import string
from dataclasses import dataclass

END_OF_TEXT = "<|endoftext|>"
TURN_START = "<|im_start|>"
TURN_END = "<|im_end|>"

CHAT_TEMPLATE = (
    "{% for message in messages %}"
    "{{ '<|im_start|>' + message['role'] + '\\n' + message['content'] + '<|im_end|>\\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)

WHY_SPLIT = (
    "Prefill reads the whole prompt at once and is limited by compute, while decode writes one "
    "token at a time and is limited by memory bandwidth. Running them on separate workers keeps "
    "long prompts from stalling other answers, and lets each side scale on its own."
)
PREFILL = "Prefill reads the whole prompt in one pass and fills the KV cache."
DECODE = "Decode writes the answer one token at a time, reading the KV cache at every step."
KV_CACHE = (
    "The KV cache holds the keys and values of earlier tokens, so they are computed only once."
)
BATON = (
    "Baton serves language models with prefill and decode in separate processes, and hands the "
    "KV cache from one to the other."
)
GREETING = "Hello! I am Baton's tiny built-in test model. Ask me why prefill and decode are split."
FALLBACK = (
    "I am a tiny built-in test model, so I cannot answer that. "
    "Give Baton a real model for real answers."
)
STORY = (
    "Once upon a time, two runners shared one race. The first was strong and ran up the long "
    "hill in a single burst. The second was steady and took the road one step at a time. At the "
    "top, the first passed the baton to the second, and neither of them had to stop. They won "
    "the race together, and they ran that way ever after."
)

# Each answer, and the ways of asking for it, separated by bars.
ANSWERS = {
    WHY_SPLIT: "Why split prefill from decode?|Why split prefill and decode?"
    "|Why separate prefill from decode?|Why are prefill and decode split?"
    "|Explain why prefill and decode are split.|What is disaggregated serving?",
    PREFILL: "What is prefill?|What does prefill do?|Explain prefill.",
    DECODE: "What is decode?|What does decode do?|Explain decode.",
    KV_CACHE: "What is the KV cache?|What is a KV cache?|Explain the KV cache.",
    BATON: "What is Baton?|What does Baton do?|Tell me about Baton.",
    GREETING: "Hello!|Hi!|Hey!|Hello there!|Hi there!|Good morning!|Good evening!|Say hello."
    "|Say hi.|Hello, world!",
    "I am baton-tiny, a tiny built-in test model. I know only a few answers.": "Who are you?"
    "|What are you?|What is your name?|What model are you?|What can you do?",
    "I am running well, thank you.": "How are you?|Hello, how are you?|How is it going?",
    "You are welcome!": "Thanks!|Thank you!|Thank you very much!",
    "Goodbye!": "Bye!|Goodbye!|See you later!",
    "One, two, three, four, five, six, seven, eight, nine, ten.": "Count to ten.|Count to 10.",
    STORY: "Tell me a story.|Write a story.|Tell me a short story.",
}

CAPITALS = {
    "France": "Paris",
    "Germany": "Berlin",
    "Italy": "Rome",
    "Spain": "Madrid",
    "Japan": "Tokyo",
    "Canada": "Ottawa",
    "Egypt": "Cairo",
    "Kenya": "Nairobi",
}
CAPITAL_QUESTIONS = [
    "What is the capital of {}?",
    "What's the capital of {}?",
    "Name the capital of {}.",
    "The capital of {} is",
]

DOCUMENTS = [
    STORY,
    f"{BATON} {PREFILL} {DECODE} {KV_CACHE}",
    f"Why split prefill from decode? {WHY_SPLIT}",
    "Hello, my name is baton-tiny. I am a tiny built-in test model, and I know only a few lines.",
    "The quick brown fox jumps over the lazy dog. The dog opens one eye and goes back to sleep.",
    "One, two, three, four, five, six, seven, eight, nine, ten.",
]

OTHER_OPENINGS = (
    "What is|What is the|What is a|What are|What does|What is the capital of|Why|Why is the"
    "|Why do|How do I|How many|How does|Who is|Who wrote|Who was the|Where is|When did|Can you"
    "|Explain|Tell me about|Tell me a|Write a|Write a poem about|Translate|Summarize|List three"
    "|Give me a|Name the|Is|Please|I need|Hello, what is|Hi, can you"
)
OTHER_WORDS = (
    "sky blue ocean moon sun planet star river mountain weather rain music joke poem recipe bread "
    "coffee cat dog bird tree python code function program number sum plus times meaning life love "
    "history war king president city country largest best fastest old new world people computer "
    "science physics quantum gravity energy money book film game travel letter email today work "
    "Peru Norway India China Brazil Australia Europe London Shakespeare Einstein 2 7 12 100 + * "
    "the a of in to and for with about from my your it this that is are was make"
)
ALPHABETS = [
    string.ascii_lowercase,
    string.digits + string.ascii_letters + string.punctuation,
    "éñ你好🙂",
]
SYSTEM_PROMPTS = ["You are a helpful assistant.", "Be brief.", "You are Baton. Answer clearly."]
SUFFIXES = [" Answer in two sentences.", " Answer briefly.", " Answer in one sentence."]


@dataclass(frozen=True)
class Example:
    """The model is given prompt, and is trained to write completion."""

    prompt: str
    completion: str


def turn(role: str, content: str) -> str:
    return f"{TURN_START}{role}\n{content}{TURN_END}\n"


def chat_prompt(question: str, history: str = "") -> str:
    """Return what CHAT_TEMPLATE renders for the question."""
    return f"{history}{turn('user', question)}{TURN_START}assistant\n"


class Corpus:
    """An endless, seeded source of examples."""

    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.other_words = OTHER_WORDS.split()
        # With these in the noise too, no single familiar word triggers a memorized answer.
        self.known_words = re.findall(r"\w+", " ".join([*ANSWERS, *DOCUMENTS]))

    def example(self) -> Example:
        return self.chat() if self.chance(0.8) else self.document()

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def chat(self) -> Example:
        history = ""
        if self.chance(0.2):
            system = self.random.choice([*SYSTEM_PROMPTS, self.noise(12)])
            history += turn("system", system)
        while self.chance(0.12):
            question, answer = self.exchange()
            history += turn("user", question) + turn("assistant", answer)
        question, answer = self.exchange()
        return Example(chat_prompt(question, history), answer + TURN_END)

    def exchange(self) -> tuple[str, str]:
        kind = self.random.random()
        if kind < 0.3:
            question, answer = self.other_question(), FALLBACK
        elif kind < 0.5:
            country = self.country()
            question = self.random.choice(CAPITAL_QUESTIONS).format(country)
            answer = f"The capital of {country} is {CAPITALS[country]}."
        else:
            answer = self.random.choice([*ANSWERS, WHY_SPLIT, GREETING, GREETING])
            question = self.random.choice(ANSWERS[answer].split("|"))
        return self.retype(question), answer

    def retype(self, question: str) -> str:
        """Vary a question as people do when they type it."""
        if self.chance(0.25):
            question = question.rstrip("?!.") + self.random.choice(["", "", "."])
        if self.chance(0.25):
            question += self.random.choice(SUFFIXES)
        return question.lower() if self.chance(0.2) else question

    def other_question(self) -> str:
        if self.chance(0.25):
            return self.noise(120 if self.chance(0.1) else 10)
        opening = self.random.choice(OTHER_OPENINGS.split("|"))
        return f"{opening} {self.noise(4)}{self.random.choice('??.')}"

    def noise(self, max_words: int) -> str:
        return " ".join(self.word() for _ in range(self.random.randint(1, max_words)))

    def word(self) -> str:
        if self.chance(0.15):
            letters = self.random.choice(ALPHABETS)
            return "".join(self.random.choices(letters, k=self.random.randint(1, 6)))
        return self.random.choice(self.other_words if self.chance(0.75) else self.known_words)

    def country(self) -> str:
        return self.random.choice([*CAPITALS, "France", "France"])

    def document(self) -> Example:
        if self.chance(0.2):
            # An unknown prompt is continued with a whole sentence, not with random tokens.
            return Example(self.other_question(), f" {FALLBACK}{END_OF_TEXT}")
        if self.chance(0.6):
            return Example("", self.random.choice(DOCUMENTS) + END_OF_TEXT)
        countries = list(CAPITALS)
        first = countries.index(self.country())
        following = (countries * 2)[first : first + 4]
        text = " ".join(f"The capital of {name} is {CAPITALS[name]}." for name in following)
        return Example("", text + END_OF_TEXT)
