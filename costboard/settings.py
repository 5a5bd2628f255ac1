"""Settings, all from the environment. With none, state lives in SQLite in the user's data folder."""

import gc
import logging
from importlib.util import find_spec
from ipaddress import ip_network
from pathlib import Path
from urllib.parse import urlsplit

import environ
import platformdirs

from costboard.base.environment import generated_key, make_data_folder, secret, server_url, switch, whole_number
from costboard.base.errors import UserError
from costboard.base.logs import has_cause

env = environ.Env()

# A report or a snapshot makes tens of thousands of small records that hold no cycles. At Python's default of 700,
# looking for cycles among them took half of a large page's time.
gc.set_threshold(100_000)
# Once glibc has freed a block this large it reuses smaller ones, which spares a page a tenth of its time.
bytes(8 * 2**20)

DEMO = switch("COSTBOARD_DEMO")
OPEN_DEMO = False  # set by `serve --demo` on loopback: visitors need no sign-in
OFFLINE = switch("COSTBOARD_OFFLINE")
COUNT_USAGE = switch("COSTBOARD_COUNT_USAGE", default=True)
SNAPSHOT_EVERY_S = whole_number("COSTBOARD_SNAPSHOT_SECONDS", 60, least=1)
KEEP_HOURLY_DAYS = whole_number("COSTBOARD_KEEP_HOURLY_DAYS", 42)
KEEP_RUN_DAYS = whole_number("COSTBOARD_KEEP_RUN_DAYS", 100)
KEEP_AUDIT_DAYS = whole_number("COSTBOARD_KEEP_AUDIT_DAYS", 0)
KEEP_LABELS = [key.strip() for key in env.list("COSTBOARD_KEEP_LABELS", default=[])]  # even on one-off runs
METRICS_WORKLOADS = whole_number("COSTBOARD_METRICS_WORKLOADS", 200)  # that have series of their own
LEASE_S = whole_number("COSTBOARD_LEASE_SECONDS", 60, least=2)  # how long a dead worker keeps its jobs

DATA_DIR = Path(env.str("COSTBOARD_DATA_DIR", default="") or platformdirs.user_data_dir("costboard"))
DATA_DIR = (DATA_DIR.expanduser() / ("demo" if DEMO else "")).absolute()

_DATABASE_URL = "" if DEMO else server_url("DATABASE", "postgres", "postgresql", "sqlite")
_GIVEN_KEY = secret("COSTBOARD_SECRET_KEY")
if not (_DATABASE_URL and _GIVEN_KEY):
    make_data_folder(DATA_DIR)  # which the image does not allow, so that no container makes a key of its own
SECRET_KEY = _GIVEN_KEY or generated_key(DATA_DIR)
KEY_MAY_DIFFER = bool(_DATABASE_URL and not _GIVEN_KEY)  # from that of another machine on the same database

if _DATABASE_URL:
    DATABASES = {"default": env.db_url_config(_DATABASE_URL)}
else:
    DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": DATA_DIR / "costboard.sqlite3"}}
if DATABASES["default"]["ENGINE"].endswith("sqlite3"):
    DATABASES["default"]["OPTIONS"] = {
        "transaction_mode": "IMMEDIATE",
        "timeout": 60,
        "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL",
    }
else:
    if not find_spec("psycopg"):
        raise UserError("DATABASE_URL needs PostgreSQL's driver. Run `pip install 'psycopg[binary]'`.")
    # A server that vanishes, as in a failover, is given up in a minute instead of the kernel's two hours.
    _PATIENCE = {"connect_timeout": 10, "keepalives_idle": 30, "keepalives_interval": 10, "keepalives_count": 3}
    _PATIENCE["tcp_user_timeout"] = 60_000  # keepalives are not sent while a query waits to be acknowledged
    DATABASES["default"]["OPTIONS"] = _PATIENCE | DATABASES["default"].get("OPTIONS", {})
DATABASES["default"] |= {"CONN_MAX_AGE": 60, "CONN_HEALTH_CHECKS": True}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

REDIS_URL = "" if DEMO else server_url("REDIS", "redis", "rediss", "redis+socket")
HEARTBEAT_PATH = env.str("COSTBOARD_HEARTBEAT_PATH", default="")

# Links in mail lead here. `serve` fills in its own address if this is empty.
PUBLIC_URL = env.str("COSTBOARD_URL", default="").strip().rstrip("/")
_PUBLIC = urlsplit(PUBLIC_URL)
if PUBLIC_URL and not (_PUBLIC.scheme in ("http", "https") and _PUBLIC.hostname):
    raise UserError(f"COSTBOARD_URL: {PUBLIC_URL!r} is not an address such as https://costs.example.com.")
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]", *map(str.strip, env.list("COSTBOARD_ALLOWED_HOSTS", default=[]))]
ALLOWED_HOSTS += filter(None, [_PUBLIC.hostname])
CSRF_TRUSTED_ORIGINS = [f"{_PUBLIC.scheme}://{_PUBLIC.netloc.lower()}"] if PUBLIC_URL else []
try:
    TRUSTED_PROXIES = [ip_network(text.strip(), False) for text in env.list("COSTBOARD_TRUSTED_PROXIES", default=[])]
except ValueError as error:
    raise UserError(f"COSTBOARD_TRUSTED_PROXIES: {error}. Write it like 10.0.0.0/16,127.0.0.1.") from None
PROXY_HOPS = whole_number("COSTBOARD_PROXY_HOPS", 1, least=1)
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = _PUBLIC.scheme == "https"
# Behind a proxy that is not believed, every request looks plain and would be redirected for ever.
SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE and bool(TRUSTED_PROXIES)
SECURE_SSL_HOST = _PUBLIC.netloc
SECURE_HSTS_SECONDS = whole_number("COSTBOARD_HSTS_SECONDS", 365 * 86_400) if SESSION_COOKIE_SECURE else 0
SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True
MAX_UPLOAD_BYTES = whole_number("COSTBOARD_MAX_UPLOAD_MIB", 8192, least=1) * 2**20
FILE_UPLOAD_HANDLERS = ["django.core.files.uploadhandler.MemoryFileUploadHandler", "costboard.web.forms.WholeUploads"]

EMAIL_URL = "" if DEMO else secret("EMAIL_URL")
DEFAULT_FROM_EMAIL = env.str("COSTBOARD_MAIL_FROM", default="Costboard <costboard@localhost>")

OIDC_ISSUER = "" if DEMO else env.str("COSTBOARD_OIDC_ISSUER", default="").strip()
OIDC_CLIENT_ID = env.str("COSTBOARD_OIDC_CLIENT_ID", default="").strip()
OIDC_CLIENT_SECRET = secret("COSTBOARD_OIDC_CLIENT_SECRET")
OIDC_SCOPES = env.str("COSTBOARD_OIDC_SCOPES", default="").replace(",", " ").split()
OIDC_GROUPS_CLAIM = env.str("COSTBOARD_OIDC_GROUPS_CLAIM", default="").strip() or "groups"
PASSWORDS = DEMO or switch("COSTBOARD_PASSWORDS", default=True)
_ISSUER = urlsplit(OIDC_ISSUER)
_SCHEMES = ("https", "http") if _ISSUER.hostname in ("localhost", "127.0.0.1", "::1") else ("https",)
if OIDC_ISSUER and not (_ISSUER.scheme in _SCHEMES and _ISSUER.hostname):
    raise UserError(f"COSTBOARD_OIDC_ISSUER: {OIDC_ISSUER!r} is not an address such as https://example.okta.com.")
if OIDC_ISSUER and not OIDC_CLIENT_ID:
    raise UserError("COSTBOARD_OIDC_ISSUER needs COSTBOARD_OIDC_CLIENT_ID too.")
if not (PASSWORDS or OIDC_ISSUER):
    raise UserError("COSTBOARD_PASSWORDS=0 needs COSTBOARD_OIDC_ISSUER, or nobody could sign in.")

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "axes",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "costboard.audit",
    "costboard.jobs",
    "pricing",
    "clusters",
    "costboard.ledger",
    "costboard.teams",
    "costboard.reports",
    "costboard.statements",
    "costboard.advice",
    "costboard.budgets",
    "costboard.mail",
    "costboard.alerts",
    "costboard.sso",
    "costboard.config",
    "costboard.web",
    "costboard.cli",
]
MIDDLEWARE = [
    "costboard.web.middleware.TrustedProxies",
    "costboard.web.middleware.FailedRequests",
    "costboard.web.monitoring.Monitoring",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "csp.middleware.CSPMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "costboard.web.middleware.DemoVisitor",
    "costboard.web.guards.audited",
    "costboard.web.middleware.BodyLimit",
    "django.contrib.auth.middleware.LoginRequiredMiddleware",
    "costboard.web.guards.PageRoles",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "axes.middleware.AxesMiddleware",
    "costboard.web.middleware.UserErrorPages",
]
ROOT_URLCONF = "costboard.urls"

# A wheel holds templates and static files inside the package; a checkout holds them beside it.
_PACKAGE = Path(__file__).parent
_ASSETS = _PACKAGE if (_PACKAGE / "templates").is_dir() else _PACKAGE.parent
_PLOTLY = Path(str(getattr(find_spec("plotly"), "origin", ""))).parent

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_ASSETS / "templates"],
        "OPTIONS": {
            "builtins": ["costboard.web.tags", "django.templatetags.static"],
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "costboard.web.context.site",
            ],
        },
    }
]
STATIC_URL = "/static/"
STATIC_ROOT = _ASSETS / "static"
STATICFILES_DIRS = [("plotly", _PLOTLY / "package_data")]
WHITENOISE_USE_FINDERS = True
WHITENOISE_MAX_AGE = 3600

TIME_ZONE = "UTC"
USE_I18N = False

LOGIN_URL = "sign-in"
LOGIN_REDIRECT_URL = "overview"
LOGOUT_REDIRECT_URL = "sign-in"
# A session lasts only while its backend is listed, so turning passwords off also ends the sessions that they began.
PASSWORDLESS_BACKEND = "costboard.web.account.PasswordlessBackend"
AUTHENTICATION_BACKENDS = [
    "axes.backends.AxesStandaloneBackend",
    *(["django.contrib.auth.backends.ModelBackend"] if PASSWORDS else []),
    PASSWORDLESS_BACKEND,
]
PASSWORD_RESET_TIMEOUT = 15 * 60  # for the link of `costboard sso recover`
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}"}
    for name in ("MinimumLengthValidator", "CommonPasswordValidator", "NumericPasswordValidator")
]
AXES_FAILURE_LIMIT = 10
AXES_COOLOFF_TIME = 0.25  # hours
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_RESET_ON_SUCCESS = True
AXES_LOCKOUT_TEMPLATE = "account/locked.html"
AXES_ENABLE_ADMIN = False

CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": ["'self'"],
        "style-src": ["'self'", "'unsafe-inline'"],  # plotly styles its charts inline
        "img-src": ["'self'", "data:"],
        "base-uri": ["'none'"],
        "form-action": ["'self'"],
        "frame-ancestors": ["'none'"],
    }
}

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [
        "costboard.api.auth.BearerAuthentication",
        "costboard.api.auth.CookieAuthentication",
    ],
    "DEFAULT_PERMISSION_CLASSES": ["costboard.api.auth.Roles"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_PARSER_CLASSES": ["costboard.api.bodies.JsonParser"],
    "DEFAULT_CONTENT_NEGOTIATION_CLASS": "costboard.api.bodies.AnyAccept",
    "DEFAULT_METADATA_CLASS": None,
    "EXCEPTION_HANDLER": "costboard.api.errors.render",
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    "URL_FORMAT_OVERRIDE": None,
}
SPECTACULAR_SETTINGS = {
    "TITLE": "Costboard",
    "VERSION": "1",
    "OAS_VERSION": "3.1.0",
    "DESCRIPTION": "Amounts are US dollars in decimal strings, and an unknown one is null. Times are UTC, and an end "
    "is exclusive. An unknown parameter or field is refused.",
    "SORT_OPERATION_PARAMETERS": False,
    "POSTPROCESSING_HOOKS": ["costboard.api.docs.add_components"],
}

_LOG_LEVEL = env.str("COSTBOARD_LOG_LEVEL", default="WARNING").strip().upper()
if _LOG_LEVEL not in logging.getLevelNamesMapping():
    raise UserError(f"COSTBOARD_LOG_LEVEL: {_LOG_LEVEL!r} is not DEBUG, INFO, WARNING or ERROR.")
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "plain": {"class": "costboard.base.logs.Formatter", "format": "%(asctime)s %(levelname)s %(name)s: %(message)s"}
    },
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
    # Libraries stay quiet at any level: Celery would log each tick, and botocore its credentials.
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        **{name: {"level": _LOG_LEVEL} for name in ("costboard", "clusters", "pricing")},
        **{name: {"level": "ERROR"} for name in ("django", "urllib3", "waitress.queue")},
        "django.request": {"filters": [has_cause]},
        "django.security.DisallowedHost": {"level": "CRITICAL"},  # one line from `FailedRequests` says it
    },
}
