import pytest

from roclake.ingest.load.secrets import without_secrets
from roclake.schema.facts import Facts
from roclake.settings import Settings

ENVIRONMENT = {
    "HOME": "/home/someone",
    "DB_PASSWORD": "correct-horse",
    "NCCL_API_KEY": "nccl-key-value",
    "NCCL_DEBUG": "INFO",
    "TEAM_BATCH": "8",
}


def cleaned(settings=None, **facts):
    return without_secrets(Facts(**facts), settings or Settings())


def test_only_allow_listed_variables_are_kept_and_never_a_secret_one():
    assert cleaned(environment=ENVIRONMENT).environment == {"NCCL_DEBUG": "INFO"}
    wider = Settings(keep_environment=("TEAM_*", "DB_*"))
    assert set(cleaned(wider, environment=ENVIRONMENT).environment) == {"NCCL_DEBUG", "TEAM_BATCH"}


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("t --hf-token abc --lr 3", "t --hf-token *** --lr 3"),
        ("t --api_key=abc wandb.key=def", "t --api_key=*** wandb.key=***"),
        ("env AWS_SECRET_ACCESS_KEY=abc t", "env AWS_SECRET_ACCESS_KEY=*** t"),
        ("t --password 'two words' x", "t --password *** x"),
        ("t postgres://me:pw@db/x?sig=abc&a=1", "t postgres://***@db/x?sig=***&a=1"),
        ('t --cfg {"apiKey": "abc"}', 't --cfg {"apiKey": ***}'),
        ("t hf_" + "a" * 30, "t ***"),
        ("t --db correct-horse", "t --db ***"),
        ("t --max-tokens 8 --tokenizer gpt --monkey 2", None),
    ],
)
def test_secret_looking_arguments_are_masked(command, expected):
    assert cleaned(command=command, environment=ENVIRONMENT).command == (expected or command)


def test_the_launchers_rank_wins_over_the_schedulers():
    both = {"RANK": "5", "WORLD_SIZE": "16", "SLURM_PROCID": "0", "SLURM_NTASKS": "2"}
    facts = cleaned(environment=both)
    assert (facts.rank, facts.world_size) == (5, 16)
