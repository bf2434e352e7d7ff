import pytest

from turnmeter import Policy, Transcript

SCREENS = ("estimate", "--steps", "40", "--image", "2576x1448", "--model", "claude-opus-5")
READING = ("estimate", "--steps", "30", "--prefix", "10k", "--growth", "5k", "--model", "claude-opus-5")


def test_images_that_the_provider_refuses_are_not_priced(turnmeter):
    refusal = turnmeter(*SCREENS, exit_code=1).stderr
    assert "call 21" in refusal
    assert "2,000" in refusal


@pytest.mark.parametrize("remedy", ["--frame 1920x1080", "--keep-images 3", "--separate", "--compact-at 50k"])
def test_fewer_or_smaller_images_are_priced(turnmeter, remedy):
    assert turnmeter.json(*SCREENS, *remedy.split())["cost"] > 0


def test_a_sweep_shows_which_values_are_refused(turnmeter):
    sweep = turnmeter.json(*SCREENS, "--sweep", "keep-images=3,30")["sweep"]
    assert [point["cost"] is None for point in sweep] == [False, True]
    assert "rejected" in turnmeter(*SCREENS, "--sweep", "keep-images=3,30").stdout


def test_delegated_reading_adds_a_subagent_s_calls(turnmeter):
    assert turnmeter.json(*READING, "--delegate-reading", "20k")["calls"] == 32


def test_a_setting_that_changes_nothing_says_so(turnmeter):
    assert "--delegate-reading changes nothing" in turnmeter(*READING, "--delegate-reading", "900k").stdout


def test_a_saved_policy_is_one_that_a_transcript_accepts(turnmeter, home):
    path = home / "policy.toml"
    zoom = ("whatif", "--demo", "--zoom", "400x300", "--save", path)
    assert "nothing to save" in turnmeter(*zoom, exit_code=2).stderr
    assert not path.exists()
    assert "Screen.zoom" in turnmeter(*zoom, "--frame", "1024x768").stderr
    assert Transcript("claude-opus-5", policy=path).policy == Policy(frame=(1024, 768))
