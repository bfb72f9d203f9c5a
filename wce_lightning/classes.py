"""What each class means. Readers say it, a setting overrides it, and it travels with a model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Self, get_args

import numpy as np

from wce_lightning.errors import InputError, first_few

Role = Literal["normal", "lesion", "landmark", "section", "poor_view"]
CLASS_ROLES: tuple[str, ...] = get_args(Role)


def role_by_name(name: str) -> str:
    """The role of a class that nobody gave one."""
    return "normal" if name == "N" or name.lower().startswith(("normal", "non-bleeding")) else "lesion"


@dataclass(frozen=True)
class Classes:
    """Class names, in the order of a model's outputs, and the role of each."""

    names: tuple[str, ...]
    roles: tuple[str, ...]

    @classmethod
    def of(cls, names: Sequence[str], roles: Mapping[str, str] | None = None) -> Self:
        """A name that `roles` lacks takes its role from its spelling. Its other entries are not used."""
        given = roles or {}
        if wrong := [f"{name}: {role}" for name, role in given.items() if role not in CLASS_ROLES]:
            raise InputError(f"There is no such role ({first_few(wrong)}). Use one of {first_few(CLASS_ROLES)}.")
        return cls(tuple(names), tuple(given.get(name) or role_by_name(name) for name in names))

    def as_dict(self) -> dict[str, str]:
        return dict(zip(self.names, self.roles, strict=True))

    def having(self, *roles: Role) -> np.ndarray:
        """`[C]`, true for the classes with one of these roles."""
        return np.array([role in roles for role in self.roles], bool)

    def named(self, *roles: Role) -> list[str]:
        return [name for name, role in self.as_dict().items() if role in roles]

    @property
    def tells_lesions(self) -> bool:
        """Whether there is a lesion class and another, without which "lesion or not" has no meaning."""
        return 0 < self.roles.count("lesion") < len(self.roles)

    def lesion_score(self, probabilities: np.ndarray) -> np.ndarray:
        """`[N, C]` to the probability of any lesion, `[N]`, for classes that exclude each other."""
        return np.asarray(probabilities[:, self.having("lesion")].sum(1, dtype=np.float64))
