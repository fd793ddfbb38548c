"""The base of every table in the settings file."""

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    """Unknown keys are errors, and the docstring under a field is its line in the manual."""

    model_config = ConfigDict(extra="forbid", frozen=True)
