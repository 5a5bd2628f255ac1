"""Teams, the rules that give them costs, the mappings that give them members, and the sharing policy."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict

from costboard.base.errors import UserError
from costboard.config.kind import Entry, Item, Kind, Run, Standing, Stored, text, without_blanks
from costboard.reports.models import SavedReport
from costboard.sso import accounts
from costboard.sso.models import AccessMapping, Match
from costboard.statements import policy
from costboard.statements.month import SharingPolicy
from costboard.statements.successors import with_successor
from costboard.teams import attachments, people, rules
from costboard.teams.models import Team, ownership
from costboard.teams.ownership import Effect, Ownership


class Teams(Kind[Team | None]):
    section = "teams"
    description = "Teams. One that labels name needs an entry only for its cost centre."
    fields = {"name": text("As labels and rules spell it."), "cost_centre": text("It is shown on statements.")}
    required = key = ("name",)

    def stored(self) -> Iterator[Stored[Team | None]]:
        """With all that other sections name, so that an export can be applied where no label has made them yet."""
        in_force, held, rows = ownership(), attachments.belongings(), Team.objects.in_bulk(field_name="name")
        views = SavedReport.objects.filter(shared=True).values_list("parameters", flat=True)
        reported = (team for view in views for team in view.get("team", ()))
        ruled = (in_force.canonical(rule.team) for rule in in_force.rules if rule.team)
        for name in sorted({*held, *reported, *ruled} - {""}):
            if in_force.canonical(name) == name:
                has = held[name]
                standing = (
                    Standing.SET_UP if has.cost_centre or (name in rows and not has.members) else Standing.IMPLIED
                )
                yield Stored(name, without_blanks(name=name, cost_centre=has.cost_centre), rows.get(name), standing)

    def parse(self, given: Entry) -> Entry:
        cost_centre = people.one_line(given.get("cost_centre", ""), "cost_centre", required=False)
        return without_blanks(name=people.parse_team_name(given["name"]), cost_centre=cost_centre)

    def is_current(self, item: Item[Team | None], run: Run) -> bool:
        return bool(item.old and item.old.row) and super().is_current(item, run)

    def save(self, entry: Entry, old: Stored[Team | None] | None, run: Run) -> None:
        run.check_team(entry["name"], "name")
        people.save_team(entry["name"], entry.get("cost_centre", ""), old.row.members.all() if old and old.row else ())

    def remove(self, old: Stored[Team | None]) -> None:
        """Its costs, members and tokens are not the file's to take."""
        Team.objects.filter(name=old.id, members=None).delete()
        Team.objects.filter(name=old.id).update(cost_centre="")


class Rules(Kind[rules.StoredRules]):
    section = "rules"
    description = "Team rules. Among those of one effect, the first that matches counts."
    fields = {
        "effect": text("`assign` outranks the `team` label, and `fallback` is for what has none.", Effect),
        "team": text("Without one, the team is the value of the label."),
        "cluster": text("A name, or a pattern such as prod-*."),
        "namespace": text("A name or a pattern."),
        "workload": text("A name, Kind/name or a pattern."),
        "label": text("A key that must be there."),
        "value": text("Of that label. For an alias, the spelling to merge."),
    }
    required = ("effect",)
    key = ("effect", "cluster", "namespace", "workload", "label", "value")
    repeats = ordered = moves_members = True

    def stored(self) -> Iterator[Stored[rules.StoredRules]]:
        return (Stored(str(one.id), without_blanks(**one.rule._asdict()), one) for one in rules.listed())

    def parse(self, given: Entry) -> Entry:
        return without_blanks(**rules.parse_rule(given)._asdict())

    def store(
        self, items: Sequence[Item[rules.StoredRules]], unlisted: Sequence[Stored[rules.StoredRules]], run: Run
    ) -> None:
        """As one change. Those that the file does not list come after its own."""
        own = [rules.StoredRules(item.old.row.id if item.old else None, rules.parse_rule(item.entry)) for item in items]
        taken = {one.id for one in own} | {old.row.id for old in unlisted if run.prune}
        after = (*own, *(one for one in rules.listed() if one.id not in taken))
        if after == rules.listed():
            return
        canonical = Ownership(tuple(one.rule for one in after)).canonical
        for index, (item, (_, rule)) in enumerate(zip(items, own, strict=True)):
            with run.document.reading(item.place):
                if not item.old and rule in (earlier.rule for earlier in own[:index]):
                    raise UserError("There is already such a rule.")
                if not self.is_current(item, run):
                    run.check_spelling(rule.team and canonical(rule.team))
        with run.document.reading((self.section,)):
            proposal = with_successor(rules.replacing(after))
            for _, alias in set(proposal.after) - set(after):
                raise UserError(
                    f"Closed statements bear the name {alias.value}, whose costs would go to {alias.team}. "
                    f"Add an alias with the value {alias.value} and the team {alias.team}."
                )
            left = [one for one in proposal.stranded if one.team != proposal.renamed]
            proposal.save(rules.LEAVE if left else rules.MOVE)
        advice = "Move what it has under Team rules."
        run.warnings += [f"{one.sentence} {advice}" for one in attachments.stranded(ownership())]


def _mapping_entry(match: str, value: str, role: str, team: str) -> Entry:
    return without_blanks(**{match: value}, role=role, team=team)


class Mappings(Kind[AccessMapping]):
    section = "mappings"
    description = "Who gets what through single sign-on. Each entry names a group, an email or a domain."
    fields = {
        "group": text("As the identity provider sends it."),
        "email": text("A verified address."),
        "domain": text("Of a verified address."),
        "role": text("By default, member.", accounts.ROLES),
        "team": text("A member needs one."),
    }
    key = (*Match.values, "team")
    repeats = moves_members = True

    def stored(self) -> Iterator[Stored[AccessMapping]]:
        for one in AccessMapping.objects.all():
            yield Stored(str(one.id), _mapping_entry(one.match, one.value, one.role, one.team), one)

    def _fields(self, entry: Entry) -> dict[str, str]:
        if len(matches := entry.keys() & Match.values) != 1:
            raise UserError("Name one group, email or domain.")
        match = matches.pop()
        return accounts.parse_mapping(match, entry[match], entry.get("role", ""), entry.get("team", ""))

    def parse(self, given: Entry) -> Entry:
        return _mapping_entry(**self._fields(given))

    def save(self, entry: Entry, old: Stored[AccessMapping] | None, run: Run) -> None:
        run.check_team(entry.get("team", ""))
        if old:
            AccessMapping.objects.filter(id=old.row.id).update(role=entry["role"])
        else:
            AccessMapping.objects.get_or_create({}, **self._fields(entry))

    def remove(self, old: Stored[AccessMapping]) -> None:
        old.row.delete()

    def store(self, items: Sequence[Item[AccessMapping]], unlisted: Sequence[Stored[AccessMapping]], run: Run) -> None:
        before = list(AccessMapping.objects.select_for_update().order_by("id").values())
        super().store(items, unlisted, run)
        if before != list(AccessMapping.objects.order_by("id").values()):
            accounts.apply_to_all()
            with run.document.reading((self.section,)):
                accounts.refuse_lockout(run.asked_by)


_USUAL_POLICY = asdict(SharingPolicy())


class Policy(Kind[None]):
    section = "sharing_policy"
    description = "How open months are stated. Closed ones keep the policy that they were closed with."
    fields = {
        "basis": text("The prices.", policy.CHOICES["basis"]),
        "idle": text("Who bears idle capacity.", policy.CHOICES["idle"]),
        "shared": text("How shared namespaces are spread.", policy.CHOICES["shared"]),
        "overhead": text("How overhead is spread.", policy.CHOICES["overhead"]),
        "services": text("Whether other AWS services count.", policy.CHOICES["services"]),
    }
    key = ()

    def stored(self) -> Iterator[Stored[None]]:
        options = asdict(policy.stored_policy())
        yield Stored("", options, None, Standing.IMPLIED if options == _USUAL_POLICY else Standing.SET_UP)

    def parse(self, given: Entry) -> Entry:
        return _USUAL_POLICY | given

    def save(self, entry: Entry, old: Stored[None] | None, run: Run) -> None:
        policy.change_policy(entry)

    def remove(self, old: Stored[None]) -> None:
        policy.change_policy(_USUAL_POLICY)
