"""The first screen of a report: what was mapped, how good it is, and where not to trust it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest
from typing import NamedTuple

from geosample.core.errors import in_prose
from geosample.core.result import Basis, Facets, Headline
from geosample.reporting.items import Item

_MAX_LIMITS = 3
# A score describes a map only if they agree on these facets.
_IDENTIFYING_FACETS = ("target", "model", "rasters")


class Remark(NamedTuple):
    """A sentence, with the name of its result unless that is obvious."""

    text: str
    about: str | None


@dataclass(frozen=True)
class Overview:
    """`lead` is the item whose picture is shown, and `scored` the one that has the `headline`."""

    lead: Item
    scored: Item | None
    headline: Headline | None
    total: str | None
    findings: list[Remark]
    limits: list[Remark]
    further_limits: list[Remark]


def overview(items: list[Item]) -> Overview:
    maps = [item for item in items if item.is_map]
    scored, headline = _choose_headline(items, maps[0].content._facets if maps else {})
    described = (item for item in items if item.narrative.subject)
    lead = maps[0] if maps else scored or next(described, items[0])
    main = list(dict.fromkeys([lead, *maps, scored or lead]))
    # The most important limit of each main result comes before the second limit of any.
    ranked = chain(*zip_longest(*(item.narrative.limits for item in main)))
    first = list(dict.fromkeys(filter(None, ranked)))[:_MAX_LIMITS]
    limits = _remarks({item: item.narrative.limits for item in items})
    findings = _remarks(
        {item: [*item.narrative.totals, *item.narrative.findings] for item in items}
    )
    # The total must be of the map that is shown, and not of another year's.
    of_lead = (item for item in [lead, *items] if item.content._facets == lead.content._facets)
    totals = (text for item in of_lead for text in item.narrative.totals)
    # Beside a probability sample, a total from the map is the weaker estimate.
    is_validated = headline is not None and headline.basis == Basis.DESIGN
    if total := None if is_validated else next(totals, None):
        del findings[total]
    shown = [limits.pop(text) for text in first]
    return Overview(lead, scored, headline, total, [*findings.values()], shown, [*limits.values()])


def _choose_headline(items: list[Item], mapped: Facets) -> tuple[Item | None, Headline | None]:
    """The score of the mapped model that has the strongest basis. Of equal ones, the first."""
    unsuitable = {basis for item in items for basis in item.narrative.unsuitable}

    def differences(headline: Headline) -> set[str]:
        return {key for key, value in headline.facets.items() if mapped.get(key, value) != value}

    def rank(candidate: tuple[Item, Headline]) -> tuple[Basis, int, bool]:
        item, headline = candidate
        # An evaluation that the user added comes before the score that a species map includes.
        is_included = item.is_map and headline.basis == Basis.CROSS_VALIDATION
        return headline.basis, len(differences(headline)), is_included

    candidates = [
        (item, headline)
        for item in items
        for headline in item.narrative.headlines
        if headline.basis not in unsuitable
        and differences(headline).isdisjoint(_IDENTIFYING_FACETS)
    ]
    return min(candidates, key=rank) if candidates else (None, None)


def _remarks(sentences: dict[Item, Sequence[str]]) -> dict[str, Remark]:
    """Each sentence once. It names its results if it does not apply to all results of that kind."""
    remarks = {}
    for text in chain(*sentences.values()):
        owners = [item for item, own in sentences.items() if text in own]
        kinds = {item.kind for item in owners}
        is_general = len(owners) == sum(item.kind in kinds for item in sentences)
        remarks[text] = Remark(text, None if is_general else in_prose(o.name for o in owners))
    return remarks
