"""Which columns of which tables the audit log follows. The others are bookkeeping, or what was observed."""

from typing import NamedTuple


class Table(NamedTuple):
    """Columns have spaces between them. A linked row is written `user__username`."""

    kind: str
    name: str  # of a row, with its columns in braces
    columns: str = ""
    secret: str = ""  # the log says only that these changed
    by_hand: str = ""  # in the worker's hands, these are bookkeeping


_SUBJECT = "team report__name"
TABLES = {
    "auth.User": Table("user", "{username}", "username email is_superuser is_staff is_active", secret="password"),
    "auth.User_groups": Table("role", "{user__username}", "user__username group__name"),
    "teams.Team": Table("team", "{name}", "name cost_centre"),
    "teams.Team_members": Table("team member", "{user__username} in {team__name}", "team__name user__username"),
    "teams.StoredRule": Table(
        "team rule", "{pk} {team}", "position effect team cluster namespace workload label value"
    ),
    "teams.Token": Table("token", "{pk} ({name})", "name admin team upload_to expires_s revoked_s owner"),
    "sso.AccessMapping": Table("sign-on mapping", "{value}", "match value role team"),
    "sso.Identity": Table("sign-on identity", "{user__username}", "user__username issuer subject groups email blocked"),
    "clusters.Cluster": Table(
        "cluster",
        "{name}",
        "name access context eks_name role_arn account removed capacity_types",
        secret="kubeconfig",
        by_hand="region hours_from_s runs_from_s",
    ),
    "pricing.StoredCommitment": Table(
        "commitment",
        "{pk} ({type})",
        "type term payment start_s end_s hourly_nano region family instance_type count zone zone_id os "
        "flat_discount_ppm share_ppm for_clusters aws_id account separate",
    ),
    "pricing.StoredDiscount": Table("discount", "{pk} ({service})", "service ppm start_s end_s"),
    "pricing.StoredSharing": Table("discount sharing", "{account}", "account start_s shares"),
    "pricing.AwsAccount": Table("AWS account", "{role_arn}", "role_arn"),
    "pricing.BillExport": Table("bill export", "{uri}", "uri role_arn"),
    "pricing.BillRule": Table("bill rule", "{pk} ({cluster})", "cluster key account tag"),
    "pricing.DescribingRole": Table("EC2 role", "{role_arn}", "role_arn"),
    "pricing.BillDelivery": Table("bill", "{month_s}", by_hand="month_s payer origin final rows until_s"),
    "statements.StoredPolicy": Table("sharing policy", "", "options"),
    "statements.Closing": Table("closed month", "{month_s}", "month_s options"),
    "statements.Bill": Table("billed amount", "{cluster} in {month_s}", "month_s cluster nano"),
    "reports.SavedReport": Table("saved report", "{name}", "name owner__username shared parameters"),
    "budgets.Budget": Table("budget", "{team}{report__name}", f"{_SUBJECT} monthly_nano thresholds workloads_only"),
    "advice.Dismissal": Table("dismissal", "{finding} in {cluster__name}", "cluster__name finding reason"),
    "mail.Subscription": Table(
        "subscription",
        "{user__username}{outside_address}",
        f"user__username outside_address {_SUBJECT} every hour time_zone csv alerts active",
    ),
    "alerts.Webhook": Table("webhook", "{pk} {team}", "name team variable", secret="url"),
}
# Where a column's name, without its unit, is not what users call it.
FIELD_NAMES = {
    "is_superuser": "administrator",
    "is_staff": "sees_all_teams",
    "is_active": "active",
    "group__name": "role",
    "key": "resource",
    "nano": "amount",
    "ppm": "percent",
    "share_ppm": "share_percent",
    "flat_discount_ppm": "discount_percent",
}
