"""Times the linking of requests into threads, at three sizes: `python bench/threader.py`.

Each agent makes ten requests, and all agents take turns. Time for each request should not grow with their
number. Times are processor time, and leave out reading the bodies.
"""

import gc
import time

from turnmeter.ingest.threader import threads_of
from turnmeter.providers.exchange import exchange_of

URL = "https://api.anthropic.com/v1/messages"
STEPS = 10
AGENTS = (100, 1000, 10_000)
SHAPES = {
    "each agent has its own task": {},
    "all start from one prompt": {"task": "Fix the login"},
    "old results are cleared": {"clears": True},
}


def exchange(agent, step, task=None, clears=False):
    def use(number):
        return [{"type": "tool_use", "id": f"toolu_{agent}_{number}", "name": "Read", "input": {}}]

    def result(number):
        text = "cleared" if clears and number < step - 2 else f"File {number} of agent {agent}"
        return [{"type": "tool_result", "tool_use_id": use(number)[0]["id"], "content": text}]

    messages = [{"role": "user", "content": task or f"Task {agent}"}]
    for number in range(step):
        messages += [
            {"role": "assistant", "content": use(number)},
            {"role": "user", "content": result(number)},
        ]
    request = {"model": "claude-opus-5", "system": "Rules", "messages": messages}
    usage = {"input_tokens": 100 + 50 * step, "output_tokens": 20}
    answer = {"type": "message", "id": f"msg_{agent}_{step}", "content": use(step), "usage": usage}
    return exchange_of(URL, 200, request, answer, time=1.8e9 + 60 * step + agent / 1000)


def microseconds(agents, shape):
    exchanges = [exchange(agent, step, **shape) for step in range(STEPS) for agent in range(agents)]
    start = time.process_time()
    threads = list(threads_of(exchanges))
    seconds = time.process_time() - start
    assert len(threads) == agents, len(threads)
    return 1e6 * seconds / len(exchanges)


if __name__ == "__main__":
    gc.disable()  # as in turnmeter itself
    print(f"{'Microseconds a request, of':30}" + "".join(f"{STEPS * agents:10,}" for agents in AGENTS))
    for name, shape in SHAPES.items():
        print(f"{name:30}" + "".join(f"{microseconds(agents, shape):10.0f}" for agents in AGENTS))
