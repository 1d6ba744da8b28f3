"""What to do about an A/B test."""

from dataclasses import dataclass
from functools import cached_property
from math import isfinite

from dialstat.mdp.decisions._ab_results import ALL, ABTest, Contrast
from dialstat.mdp.decisions._diagnosis import POWER
from dialstat.mdp.report._words import DESPITE, about, cautions, change, finds, listed, quoted


@dataclass(frozen=True, eq=False)
class Conclusion:
    """It reads as a `Recommendation` does, and is about the arm that `leads`."""

    test: ABTest

    @cached_property
    def arms(self) -> list[Contrast]:
        """On the reward in all dialogues: those shown better first, and those shown worse last."""
        contrasts = self.test._contrasts
        own = [x for x in contrasts if x.segment == ALL and x.metric == contrasts[0].metric]

        def rank(arm: Contrast) -> tuple[bool, bool, bool, float]:
            found = arm.difference
            return found.low <= 0, found.high < 0, not isfinite(found.width), -found.estimate

        return sorted(own, key=rank)

    @property
    def leads(self) -> Contrast:
        return self.arms[0]

    @cached_property
    def checks(self) -> dict[Contrast, list[Contrast]]:
        """Each arm's guardrails and segments."""
        found: dict[Contrast, list[Contrast]] = {arm: [] for arm in self.arms}
        named = {arm.arm: arm for arm in self.arms}
        for contrast in self.test._contrasts:
            if contrast not in found:
                found[named[contrast.arm]].append(contrast)
        return found

    @property
    def decision(self) -> str:
        found = self.leads.difference
        if self.leads.refusal:
            return "cannot judge"
        return "switch" if found.low > 0 else "keep" if found.high < 0 else "test"

    @property
    def verdict(self) -> str:
        best, control, alone = self.leads, quoted(self.test.control), len(self.arms) == 1
        arm, found = quoted(best.arm), change(best.metric, best.difference)
        if self.decision == "cannot judge":
            return f"This log cannot show whether {arm} is better than {control}."
        if self.decision == "switch":
            return f"{arm} is better than {control}: {found}."
        if self.decision == "keep" and not alone:
            return f"All {len(self.arms):,} other versions are worse than {control}."
        if self.decision == "keep":
            return f"{arm} is worse than {control}: {found}."
        if alone:
            return f"{arm} is not shown to be better or worse than {control}: {found}."
        return (
            f"None of the {len(self.arms):,} other versions is shown to be better than {control}."
        )

    @property
    def cautions(self) -> list[str]:
        if self.decision != "switch":
            return []
        return cautions(self.checks[self.leads], self.leads.metric, self.test.by)

    @property
    def next_steps(self) -> list[str]:
        best, control = self.leads, quoted(self.test.control)
        arm, found = quoted(best.arm), best.difference
        if self.decision == "keep":
            return [f"Do not switch. Keep {control}."]
        if self.decision == "switch":
            steps = [f"{DESPITE}, switch to {arm}." if self.cautions else f"Switch to {arm}."]
            if others := [quoted(x.arm) for x in self.arms[1:] if x.difference.low > 0]:
                steps.append(
                    f"{listed(others)} also beat {control}. {arm} has the highest estimate, but "
                    "the versions were compared only with the control, and not with each other."
                )
            return steps
        wait = f"Keep {control} for now."
        if not isfinite(found.width):
            return [
                f"{wait} Give each version to more users, at random, and keep each user to one."
            ]
        if self.test.sequential:
            return [f"{wait} Let the test run: these ranges hold however often you look."]
        # As a diagnosis does, plan for the estimate or, if that is slight, a third of its bound.
        if not (effect := float(f"{max(found.estimate, found.high / 3):.2g}")):
            return [f"{wait} No gain is in sight."]
        size = self.test.n_users * (POWER * found.width / 2 / effect) ** 2
        return [
            f"{wait} To settle it, run a new test like this one, with {about(size)} users in all. "
            + finds(effect, best.metric),
            "Looking at this same test again and again until it shows a winner would find false "
            "ones, unless it is analysed as a sequential test.",
        ]
