"""A model's predictions as expressions, in any language."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._tree import Tree
from .._values import Floats
from .conditions import Condition
from .language import Language
from .reading import Reading

# Blended shares that differ by rounding are tied, so each class gets this much less than the last.
_TIE = 1e-11
# SQLite's parser takes about this much nesting. Deeper blends are partly multiplied out.
_MOST_BRACKETS = 10


class Formula(NamedTuple):
    """Ways to write the prediction and, for a classifier, the probabilities."""

    prediction: Callable[[], str]
    probabilities: Callable[[], list[str]] = list


def formula(language: Language) -> Formula:
    writer = _Writer(language)
    way: Callable[[], Formula] = getattr(writer, language.reading.way)
    return way()


def leaf_values(reading: Reading, tree: Tree) -> Floats:
    """What each node of a tree that does not blend gives to the sum: its value, or its vote."""
    if reading.way in ("vote", "samme"):
        votes = np.zeros_like(tree.value)
        votes[np.arange(len(votes)), tree.value.argmax(axis=1)] = 1
        return votes
    return tree.value


class _Writer:
    """It has a method for each way in which a model combines its parts."""

    def __init__(self, language: Language) -> None:
        self.language, self.reading = language, language.reading
        self.settings, self.number = self.reading.settings, language.number
        self.classes = range(len(self.reading.classes))
        self.labels = [language.label(label) for label in self.reading.plain_labels]

    def mean(self) -> Formula:
        count, first = len(self.reading.core), self.reading.tree(0)
        if count == 1 and self.labels and not first.blends:
            # One tree names its class itself.
            index = first.value.argmax(axis=1)[:, None].astype(float)
            return Formula(lambda: self._named(self.language.tree(first, index)[0]), self._means)
        if not self.labels:
            return Formula(lambda: self._means()[0])
        means = self._means()
        return Formula(lambda: self._best(means, self.labels), lambda: means)

    vote = mean

    def samme(self) -> Formula:
        shares, count = self._means(), len(self.classes)
        factor = self.number(count / max(count - 1, 1) ** 2)
        return Formula(
            lambda: self._best(shares, self.labels),
            lambda: self.language.softmax([f"{share} * {factor}" for share in shares]),
        )

    def _means(self) -> list[str]:
        language, count = self.language, len(self.reading.core)
        weights = np.array(self.settings.get("weights", [1.0] * count))
        if not weights.any():
            return [self.number(1 / len(self.classes))] * len(self.classes)
        # As in the core, a power of two keeps a sum of values from overflowing.
        weights = weights / (1 if self.labels else 2 ** (count - 1).bit_length())
        terms = [self._opinion(*pair) for pair in zip(self.reading.trees(), weights, strict=True)]
        if count == 1 and weights[0] == 1:
            return terms[0]
        total = self.number(sum(weights.tolist()))
        return [
            language.bind(f"({language.total(each)} / {total})")
            for each in zip(*terms, strict=True)
        ]

    def _opinion(self, tree: Tree, weight: float) -> list[str]:
        if not tree.blends:
            return self.language.tree(tree, weight * leaf_values(self.reading, tree))
        shares = self._blend(tree, tree.value)
        if self.reading.way == "mean":
            return shares
        choice = self.language.bind(self._best(shares, [*map(str, self.classes)]))
        return [self._if_chosen(choice, at, self.number(weight)) for at in self.classes]

    def sum(self) -> Formula:
        language, base, link = self.language, self.settings["base"], self.settings["link"]
        trees = [language.tree(tree, tree.value)[0] for tree in self.reading.trees()]
        scores = [
            language.bind(language.total([self.number(start), *trees[at :: len(base)]]))
            for at, start in enumerate(base)
        ]
        if not self.labels:
            return Formula(lambda: language.exp(scores[0]) if link == "Exp" else scores[0])
        if link == "Logistic":
            label = language.first([(f"{scores[0]} > 0", self.labels[1])], self.labels[0])
            return Formula(lambda: label, lambda: self.language.softmax([self.number(0), *scores]))
        return Formula(
            lambda: self._best(scores, self.labels), lambda: self.language.softmax(scores)
        )

    def median(self) -> Formula:
        values = [self.language.tree(tree, tree.value)[0] for tree in self.reading.trees()]
        return Formula(lambda: self.language.median(values, self.settings["weights"]))

    def confidence(self) -> Formula:
        """C5.0's trees."""
        language, prior, votes = self.language, self.settings["prior"], []
        for tree in self.reading.trees():
            *shares, support = self._blend(tree, np.column_stack([tree.value, tree._supports]))
            smoothed = [
                f"(({support} * {share} + {self.number(own)}) / ({support} + 1))"
                for share, own in zip(shares, prior, strict=True)
            ]
            merits = shares if self.reading.costs is None else self._savings(shares)
            if len(self.reading.core) == 1:
                return Formula(lambda: self._best(merits, self.labels), smoothed.copy)  # noqa: B023
            choice = language.bind(self._best(merits, [*map(str, self.classes)]))
            votes.append([self._if_chosen(choice, at, smoothed[at]) for at in self.classes])
        return self._count(votes)

    def _savings(self, shares: list[str]) -> list[str]:
        """Rank the classes that have a share by their expected cost, the cheapest highest."""
        language, costs = self.language, np.array(self.reading.costs)
        costs = costs / (costs.max() or 1)

        def saving(guess: int) -> str:
            terms = (
                f"{shares[at]} * {self.number(cost)}"
                for at, cost in enumerate(costs[:, guess])
                if cost
            )
            return language.first(
                [(f"{shares[guess]} > 0", f"2 - {language.total(terms)}")], self.number(0)
            )

        return [saving(guess) for guess in self.classes]

    def rule_list(self) -> Formula:
        language, rules = self.language, self.settings["rules"]
        covers = [self._cover(rule) for rule in rules]

        def claim(start: int, stop: int) -> dict[int, str]:
            """What some rules give each class. Halving them keeps the nesting and the size low."""
            if stop - start == 1:
                return {
                    each["class"]: f"{covers[start]} * {self.number(each['share'])}"
                    for each in rules[start]["shares"]
                }
            middle = (start + stop) // 2
            left = language.bind(
                language.product(f"(1 - {cover})" for cover in covers[start:middle])
            )
            first, then = (
                claim(start, middle),
                {at: f"{left} * {term}" for at, term in claim(middle, stop).items()},
            )
            return {
                at: language.total(part[at] for part in (first, then) if at in part)
                for at in sorted(first | then)
            }

        claims = claim(0, len(rules))
        shares = [language.bind(f"({claims.get(at, self.number(0))})") for at in self.classes]
        return Formula(lambda: self._best(shares, self.labels), lambda: shares)

    def rule_votes(self) -> Formula:
        language, votes = self.language, []
        for each in self.settings:
            fired, totals, figures = self._hear(each["rules"])
            order = self.reading.tie_order(each["default"])
            choice = language.bind(language.best([totals[at] for at in order], [*map(str, order)]))
            high, low = (
                [language.extreme(pair, greatest) for pair in figures] for greatest in (True, False)
            )
            if len(self.settings) == 1:
                low = [
                    language.first([(f"{choice} {language.EQUALS} {at}", high[at])], low[at])
                    for at in self.classes
                ]
            own = [
                language.first([(f"{fired} > 0", figure)], self.number(0.5))
                for figure in (low if len(self.settings) == 1 else high)
            ]
            if len(self.settings) == 1:
                return Formula(lambda: self._named(choice), self._count([own]).probabilities)  # noqa: B023
            votes.append([self._if_chosen(choice, at, own[at]) for at in self.classes])
        return self._count(votes)

    def _hear(self, rules: list[dict[str, Any]]) -> tuple[str, list[str], list[list[str]]]:
        """The number of rules that fire and, for each class, its votes and its two confidences."""
        language, rules = self.language, sorted(rules, key=lambda rule: rule["weight"])
        covers = [self._cover(rule) for rule in rules]
        fired, totals, figures = language.bind(language.total(covers)), [], []
        for at in self.classes:
            own = [
                (cover, rule["confidence"])
                for cover, rule in zip(covers, rules, strict=True)
                if rule["class"] == at
            ]
            totals.append(
                language.bind(
                    language.total(f"{cover} * {round(1000 * vote)}" for cover, vote in own)
                )
            )
            specific = language.first(
                [(f"{cover} > 0", self.number(vote)) for cover, vote in own], self.number(0)
            )
            figures.append([f"{totals[-1]} / ({self.number(1000)} * {fired})", specific])
        return fired, totals, figures

    def _cover(self, rule: dict[str, Any]) -> str:
        return self.language.bind(
            self.language.product(map(self.language.part, self.reading.conditions(rule)))
        )

    def _blend(self, tree: Tree, values: Floats) -> list[str]:
        """Each column of `values`, as a sum over branches of their parts of the row."""
        language, visits = self.language, list(self.reading.walk(tree))
        language.check_depth(tree.max_depth)
        stride = 1 + tree.max_depth // _MOST_BRACKETS
        # For each depth, the terms so far of the node that is open there, by column.
        terms: list[dict[int, list[str]]] = [{} for _ in range(tree.max_depth + 1)]
        for node, parent, depth, condition, _ in reversed(visits):
            own, terms[depth] = terms[depth], {}
            if not tree.n_children[node]:
                own = {
                    at: [self.number(values[node, at])]
                    for at in np.flatnonzero(values[node]).tolist()
                }
            if condition is None:
                break
            part = language.bind(self._part(tree, parent, node, condition))
            for at, each in own.items():
                each = each if depth % stride else [language.total(each)]
                terms[depth - 1].setdefault(at, []).extend(f"{part} * {term}" for term in each)
        return [
            language.bind(f"({language.total(own.get(at, []))})") for at in range(values.shape[1])
        ]

    def _part(self, tree: Tree, node: int, child: int, condition: Condition) -> str:
        language, hard = self.language, self.language.part(condition)
        if (bounds := tree.soft_bounds.get(node)) is None:
            return hard
        x, cut = language.value(condition._column), float(tree.threshold[node])
        half, sign = self.number(0.5), "-+"[child - tree.first_child[node]]
        cases = [
            (
                f"{x} > {self.number(low)} {language.AND} {x} <= {self.number(high)}",
                f"{half} {sign} ({x} - {self.number(cut)}) / {self.number(2 * (high - low))}",
            )
            for low, high in ((bounds[0], cut), (cut, bounds[1]))
            if low < high
        ]
        return language.first(cases, hard)

    def _count(self, votes: list[list[str]]) -> Formula:
        language = self.language
        totals = [language.bind(language.total(each)) for each in zip(*votes, strict=True)]

        def shares() -> list[str]:
            whole = language.bind(language.total(totals))
            language.check_size(len(whole) * len(totals))
            return [f"{total} / {whole}" for total in totals]

        return Formula(lambda: self._best(totals, self.labels), shares)

    def _best(self, scores: Sequence[str], results: Sequence[str]) -> str:
        order = self.reading.tie_order()
        exact = not self.reading.blends
        ranked = [
            scores[at] if exact or not rank else f"{scores[at]} - {self.number(rank * _TIE)}"
            for rank, at in enumerate(order)
        ]
        return self.language.best(ranked, [results[at] for at in order])

    def _named(self, index: str) -> str:
        return self.language.pick(index, self.labels)

    def _if_chosen(self, choice: str, at: int, vote: str) -> str:
        return self.language.first(
            [(f"{choice} {self.language.EQUALS} {at}", vote)], self.number(0)
        )
