"""What each output of a model means. Readers say it, a setting overrides it, and it travels with the model."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np

from wce_lightning.errors import InputError, first_few
from wce_lightning.names import natural_key
from wce_lightning.vocabulary import CLASS_ROLES, Role, match_name, means_no_lesion, role_by_name, section_order

if TYPE_CHECKING:
    from torch import Tensor

MAX_CLASSES = 1000
_ROLE_TITLES: dict[Role, str] = {
    "normal": "Normal",
    "lesion": "Lesions",
    "landmark": "Landmarks",
    "poor_view": "Poor views",
    "section": "Sections",
}
T = TypeVar("T")


@dataclass(frozen=True)
class Classes(Sequence[str]):
    """The names of a model's outputs, in order, and what each means. It can be used as a sequence of the names.

    The first `independent` classes are labels that a frame may have in any combination. Of the others, a frame has
    exactly one. So with one class a frame `independent` is 0, and with several labels only the sections are left.
    """

    names: tuple[str, ...]
    roles: tuple[str, ...]
    independent: int = 0
    titles: Mapping[str, str] = field(default_factory=dict, hash=False)  # plain words for names that are codes
    sections: tuple[str, ...] = ()  # in the capsule's order; empty if that is not known

    @classmethod
    def of(
        cls,
        names: Iterable[str],
        roles: Mapping[str, str] | None = None,
        *,
        independent: int = 0,
        titles: Mapping[str, str] | None = None,
        listed: Iterable[str] = (),
    ) -> Self:
        """Describe `names`. One that `roles` lacks takes its role from its spelling.

        `listed` are names in the order in which the user listed them, which orders sections of the user's own.
        """
        names, roles = tuple(str(name) for name in names), roles or {}
        require_few_classes(len(names))
        require_known_roles(roles)
        in_order = tuple(roles.get(name) or role_by_name(name) for name in names)
        sections = [name for name, role in zip(names, in_order, strict=True) if role == "section"]
        return cls(names, in_order, independent, dict(titles or {}), section_order(sections, listed))

    @classmethod
    def joined(cls, parts: Sequence[Self], whole: object) -> Self:
        """Return the classes of the folds or models that make up `whole`. A fold may lack a rare class."""
        first = parts[0]
        same_names = all(part.names == first.names for part in parts)
        if any(part.independent != first.independent for part in parts) or (first.several_labels and not same_names):
            raise InputError(f"The members of {whole} do not learn the same labels, so they cannot be joined.")
        roles = {name: role for part in parts for name, role in part.as_dict().items()}
        titles = {name: title for part in parts for name, title in part.titles.items()}
        names = first.names if same_names else sorted(roles, key=natural_key)
        return cls.of(names, roles, independent=first.independent, titles=titles, listed=first.sections)

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        """Read what `record` wrote."""
        names = tuple(str(name) for name in record["classes"])
        roles = tuple(record["roles"][name] for name in names)
        return cls(names, roles, record["independent"], dict(record["titles"]), tuple(record["section_order"]))

    def record(self) -> dict[str, Any]:
        """Return these classes as plain values, for a checkpoint, an export or a JSON file."""
        return {
            "classes": list(self.names),
            "roles": self.as_dict(),
            "independent": self.independent,
            "titles": dict(self.titles),
            "section_order": list(self.sections),
        }

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __getitem__(self, index: Any) -> Any:
        return self.names[index]

    def with_roles(self, roles: Mapping[str, str]) -> Self:
        """Return the same classes, with these roles in place of their own."""
        merged = self.as_dict() | dict(roles)
        return self.of(self.names, merged, independent=self.independent, titles=self.titles, listed=self.sections)

    def only(self, names: Collection[str]) -> Self:
        """Return those of the classes of one class a frame that are among `names`."""
        kept = [name for name in self.names if name in names]
        return self.of(kept, self.as_dict(), titles=self.titles, listed=self.sections)

    def in_words(self) -> str:
        """Say in one line what each class is taken for."""
        by_role = {title: self.named(role) for role, title in _ROLE_TITLES.items()}
        return " ".join(f"{title}: {first_few(names, 30)}." for title, names in by_role.items() if names)

    def as_dict(self) -> dict[str, str]:
        """Return each class's role by its name."""
        return dict(zip(self.names, self.roles, strict=True))

    def having(self, *roles: Role) -> np.ndarray:
        """Return `[C]`, true for the classes with one of these roles."""
        return np.array([role in roles for role in self.roles], bool)

    def named(self, *roles: Role) -> list[str]:
        """Return the names of the classes with one of these roles."""
        return [name for name, role in self.as_dict().items() if role in roles]

    def match(self, typed: str) -> str | None:
        """Return the class that a typed name means, or None if it is none of these."""
        return match_name(typed, self.names)

    def meant_by(self, label: str) -> str | None:
        """Return the class that another table's label stands for: by its name, by its title, or as the normal class."""
        by_title = {title: name for name, title in self.titles.items() if name in self.names}
        name = self.match(label) or by_title.get(match_name(label, by_title) or "")
        normal = self.named("normal")
        if name is None and len(normal) == 1 and means_no_lesion(label, role_by_name(label)):
            return normal[0]
        return name

    @property
    def several_labels(self) -> bool:
        """Whether a frame may have several labels."""
        return self.independent > 0

    @property
    def tells_lesions(self) -> bool:
        """Whether a frame can be a lesion or not. With one class a frame, that takes a class of each kind."""
        lesions = self.roles.count("lesion")
        return lesions > 0 and (self.several_labels or lesions < len(self))

    def probabilities(self, logits: "Tensor") -> "Tensor":
        """Turn logits `[N, C]` into probabilities: a sigmoid for each independent label, a softmax over the others."""
        import torch  # an exported model is used without it

        if not self.several_labels:
            return logits.softmax(1)
        if self.independent == logits.shape[1]:
            return logits.sigmoid()
        return torch.cat([logits[:, : self.independent].sigmoid(), logits[:, self.independent :].softmax(1)], 1)

    def lesion_score(self, probabilities: np.ndarray) -> np.ndarray:
        """Turn probabilities `[N, C]` into `[N]`: that of any lesion class, or that of the likeliest lesion label."""
        of_lesions = probabilities[:, self.having("lesion")].astype(np.float64)
        if self.several_labels:
            return np.asarray(of_lesions.max(1, initial=0))
        # Single precision rounds every sure lesion to 1. Dividing by the exact total keeps such frames in order.
        return np.asarray(of_lesions.sum(1) / probabilities.sum(1, dtype=np.float64))


def by_class(entries: Mapping[str, T], names: Collection[str], setting: str) -> dict[str, T]:
    """Return a setting's entries under the class names that they mean, and refuse one that means none."""
    matched = {typed: match_name(str(typed), names) for typed in entries}
    if unknown := [typed for typed, name in matched.items() if name is None]:
        known = sorted(set(names) - {"*"}, key=natural_key)
        raise InputError(
            f"{setting} names {first_few(unknown)}, but the classes are {first_few(known, 40)}. "
            "Correct the spelling or remove the entry."
        )
    return {str(matched[typed]): value for typed, value in entries.items()}


def require_known_roles(roles: Mapping[str, str]) -> None:
    """Refuse a role that does not exist."""
    if wrong := [f"{name}: {role}" for name, role in roles.items() if role not in CLASS_ROLES]:
        raise InputError(f"There is no such role ({first_few(wrong)}). Use one of {first_few(CLASS_ROLES)}.")


def require_few_classes(count: int) -> None:
    """Refuse more classes than the limit. So many usually means that a column of ids was read as the labels."""
    if count > MAX_CLASSES:
        raise InputError(
            f"There are {count:,} classes, over the limit of {MAX_CLASSES:,}. "
            "Check that the labels are classes, not patients or file names."
        )
