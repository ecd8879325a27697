import json
import random
import unittest
from unittest import mock

from bench.core import conversation
from bench.core.conversation import Conversation, call_text
from tests.support import slow


def user(text):
    return {"role": "user", "text": text}


def model(text, **more):
    return {"role": "assistant", "text": text, **more}


def talk(kept, history, reply):
    kept.answer(kept.ask(history), reply, None)


def histories(kept):
    """What each request held, by the manual's rule."""
    whole = []
    for request in kept.requests:
        before = [] if request["after"] is None else whole[request["after"]]
        places = list(before)
        if "earlier" in request:
            parts = [before[part[0] : part[1]] if isinstance(part, list) else [part] for part in request["earlier"]]
            places = [place for part in parts for place in part]
        places += request["new"]
        yield [kept.messages[place] for place in places]
        whole.append([*places, request.get("reply")])


# How programs change what they have sent before. Each takes the history and the number of the step.
HABITS = {
    "only appends": lambda history, step: history,
    "changes its system prompt": lambda history, step: [{"role": "system", "text": f"at {step}"}, *history[1:]],
    "shortens old outputs": lambda history, step: [
        user(f"left out {at}") if 1 < at < len(history) - 6 and each["role"] == "user" else each
        for at, each in enumerate(history)
    ],
    "drops old steps": lambda history, step: history[:2] + history[2:][-20:],
    "rewords replies": lambda history, step: [
        model(each["text"].upper()) if each["role"] == "assistant" else each for each in history
    ],
}


class ConversationTest(unittest.TestCase):
    def played(self, habit, steps, output=lambda step: f"output {step} " + "x" * 50):
        kept, sent = Conversation(), []
        history = [{"role": "system", "text": "Be good."}, user("Do it.")]
        for step in range(steps):
            sent.append(habit(history, step))
            reply = model(f"reply {output(step)}")
            talk(kept, sent[-1], reply)
            history = [*history, reply, user(output(step))]
        return kept, sent

    @slow
    def test_300_steps_take_three_times_the_room_of_100_and_nothing_is_lost(self):
        for name, habit in HABITS.items():
            with self.subTest(name):
                (short, _), (long, sent) = self.played(habit, 100), self.played(habit, 300)
                sizes = [len(json.dumps([each.messages, each.requests])) for each in (short, long)]
                self.assertLess(sizes[1], 3.2 * sizes[0])
                self.assertEqual(list(histories(long)), sent)
                [thread] = long.threads()
                self.assertEqual([len(turn.sent) for turn in thread], [2] + [1] * 299)

    def test_a_model_that_repeats_itself_loses_no_turn(self):
        kept, sent = self.played(HABITS["only appends"], 50, lambda step: "the same")
        self.assertEqual((len(kept.messages), len(kept.threads()[0])), (4, 50))
        self.assertEqual(list(histories(kept)), sent)

    def test_any_requests_can_be_rebuilt(self):
        dice = random.Random(20)
        for _ in range(50):
            kept, sent = Conversation(), []
            pool = [user("a"), user("b"), model("c"), model("d")]
            for _ in range(60):
                start = dice.choice([[], *sent[-40:]])
                sent.append([each for each in start if dice.random() < 0.9] + dice.choices(pool, k=dice.randint(0, 3)))
                talk(kept, sent[-1], dice.choice([None, *pool[2:]]))
            self.assertEqual(list(histories(kept)), sent)
            replied = [number for number, request in enumerate(kept.requests) if "reply" in request]
            self.assertEqual(sorted(turn.number for each in kept.threads() for turn in each if turn.reply), replied)

    def test_a_reply_that_comes_back_without_its_reasoning_is_the_same_message(self):
        kept = Conversation()
        talk(kept, [user("a")], model("b", reasoning="why"))
        talk(kept, [user("a"), model("b"), user("c")], model("b"))
        self.assertEqual(kept.messages, [user("a"), model("b", reasoning="why"), user("c"), model("b")])
        self.assertNotIn("earlier", kept.requests[1])

    def test_the_main_thread_is_the_one_with_the_instruction_and_a_retry_is_one_turn(self):
        kept = Conversation()
        talk(kept, [user("side")], model("1"))
        talk(kept, [user("side"), model("1"), user("2")], model("3"))
        talk(kept, [user("Do it.")], None)
        talk(kept, [user("Do it.")], model("done"))
        self.assertEqual([[turn.number for turn in each] for each in kept.threads("Do it.\n")], [[3], [0, 1]])

    def test_a_flood_is_bounded_and_hides_no_reply(self):
        kept = Conversation()
        with mock.patch.multiple(conversation, BUDGET=10_000, SHORT=100):
            for step in range(100):
                talk(kept, [user(f"{step} {number} " + "x" * 999) for number in range(100)], model(f"reply {step}"))
        self.assertLess(len(json.dumps([kept.messages, kept.requests])), 40_000)
        self.assertEqual([turn.reply["text"] for turn in kept.turns()], [f"reply {step}" for step in range(100)])
        self.assertEqual(kept.requests[-1]["left_out"], 100)

    def test_one_message_with_a_flood_of_calls_is_bounded_too(self):
        kept = Conversation()
        with mock.patch.object(conversation, "BUDGET", 10_000):
            talk(kept, [user("a"), model("", calls=[{"id": "", "name": "", "arguments": ""}] * 1000)], model("b"))
        self.assertEqual((kept.messages, kept.requests[0]["left_out"]), ([user("a"), model("b")], 1))

    def test_a_long_subagent_does_not_make_the_main_history_look_changed(self):
        kept = Conversation()
        talk(kept, [user("main")], model("delegating"))
        for number in range(2 * conversation.MAX_HISTORIES):
            talk(kept, [user(f"side {number}")], model(f"reply {number}"))
        talk(kept, [user("main"), model("delegating"), user("result")], model("done"))
        self.assertEqual(kept.requests[-1]["after"], 0)
        self.assertNotIn("earlier", kept.requests[-1])

    def test_a_call_is_read_with_its_command_first(self):
        cases = {'{"n": 1, "cmd": "a\\nb"}': "a\nb\nn: 1", "[1]": "[1]", "{broken": "{broken", "[" * 9999: "[" * 9999}
        self.assertEqual({text: call_text({"arguments": text}) for text in cases}, cases)
