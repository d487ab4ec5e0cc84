import pytest

from pytest_skillopt.core.text import digest
from pytest_skillopt.harvest.exchanges import shortened
from pytest_skillopt.harvest.masking import mask, mask_together

# In pieces, so that no scanner takes this file for a leak.
SECRETS = [
    "sk-ant-" + "api03-Zx9Qw7Lm2Rt5Zx9Qw7Lm2Rt5-AA",
    "ghp_" + "a" * 36,
    "AKIA" + "IOSFODNN7EXAMPLE",
    "xoxb-" + "1234-5678-abcdEFGHijkl",
    "AIza" + "SyD-abcdefghijklmnopqrstuvwxyzABCDE",
    "eyJhbGciOiJIUzI1NiJ9." + "eyJzdWIiOiIxIn0.c2lnbmF0dXJl",
    "wJalrXUtnFEMI/K7MDENG/" + "bPxRfiCYEXAMPLEKEY3",
    "9f86d081884c7d659a2feaa0c55ad015",
    "-----BEGIN RSA " + "PRIVATE KEY-----\nMIIEow\nabc\n-----END RSA PRIVATE KEY-----",
]


@pytest.mark.parametrize("secret", SECRETS)
def test_a_key_is_masked_whole(secret):
    assert mask(f"Use {secret} for it.") == "Use [redacted] for it."


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("my password is hunter22.", "my password is [redacted]."),
        ('{\\"api_key\\": \\"plainwords\\"}', '{\\"api_key\\": \\"[redacted]\\"}'),
        ("export DB_PASSWORD=swordfish", "export DB_PASSWORD=[redacted]"),
        ("Authorization: Bearer abcdefghijklmnop", "Authorization: Bearer [redacted]"),
        ("postgres://admin:pw@db/shop", "postgres://[redacted]@db/shop"),
        ("jo@example.org, JO@example.org and é@x.fr", "[email-1], [email-1] and [email-2]"),
        ("To:\\njo@example.org", "To:\\n [email-1]"),
        ("/home/jo/a.txt and file:///Users/jo.b/c", "~/a.txt and file://~/c"),
        ("C:\\Users\\Jo Bloggs\\a and C:\\\\Users\\\\jo\\\\a", "~\\a and ~\\\\a"),
        ("/home/jo/.claude/projects/-home-jo-shop/1.jsonl", "~/.claude/projects/~-shop/1.jsonl"),
    ],
)
def test_labelled_secrets_addresses_and_homes_are_masked(text, masked):
    assert mask(text) == masked


LABELLED = r"""
DB_PASS=§
export MYSQL_PWD=§ && run
Server=db;Uid=sa;Pwd=§;Encrypt=yes
Server=db;Password=§;User Id=sa
redis://:§@cache:6379/0
psql --password § --host db
tool --db-pass=§
tool --token § now
tool --api-key '§'
curl -u name:§ https://example.com
curl -sS https://example.com --user "name:§"
password: §
user: jo, password: § and then log in
**Password:** §
- **Password**: `§`
__Passwort:__ §
*API key:* §
My password is §.
the password for the staging db is §
mysql -u root -p§ shop
sshpass -p § ssh host
docker login -u jo -p § registry
redis-cli -h cache -a §
<password>§</password>
<add key="DbPassword" value="§"/>
{"name": "DB_PASSWORD", "value": "§"}
{"dbPass":"§","user":"jo"}
{\"cmd\": \"cd app\nSMTP_PASS=§\nrun\"}
spring.datasource.password = §
password: str = "§"
'password' => '§',
os.environ["SHOP_TOKEN"] = "§"
user.setPassword("§")
requests.get(url, auth=("jo", "§"))
CREATE USER jo IDENTIFIED BY '§';
ALTER ROLE jo WITH PASSWORD '§';
machine example.com login jo password §
ENV DB_PASSWORD §
https://example.com/?user=jo&password=§&next=1
client_secret: §
X-Api-Key: §
""".strip().splitlines()


@pytest.mark.parametrize("secret", ["swordfish", "Tr0ub4dor", "p@ss-w0rd!x"])
def test_a_labelled_value_is_masked_and_nothing_beside_it(secret):
    masked = {form: mask(form.replace("§", secret)).replace("[redacted]", "§") for form in LABELLED}
    assert {form: got for form, got in masked.items() if got != form} == {}


@pytest.mark.parametrize(
    ("form", "secret"),
    [
        ("DB_PASS=§", "abc"),
        ("PIN: §", "4821"),
        ("passphrase: §\nThanks", "correct horse battery staple"),
        ('PASSWORD="§"', "two w0rds; more"),
        ("Password:\n  §\nThanks", "hunter22"),
        ("| Password | § |", "hunter22"),
        ("log in with password § please", "hunter22"),
        ("token: §", "abc123def"),
        ("Cookie: §", "sid=abcdefgh; theme=dark"),
        ("//registry.example.com/:_authToken=§", "abcdefgh"),
    ],
)
def test_short_long_and_loosely_labelled_values_are_masked(form, secret):
    assert mask(form.replace("§", secret)) == form.replace("§", "[redacted]")


def test_a_long_list_of_hashes_is_masked():
    """Each was once looked for in the whole text. `benchmarks.harvest` has the times."""
    hashes = [f"1a2b3c{digest(number)[:34]}" for number in range(10_000)]
    assert mask("\n".join(hashes)) == "\n".join(["[redacted]"] * len(hashes))


@pytest.mark.parametrize(
    "text",
    [
        "Forgot your password: click the link. Password: must be long. Password: write it down.",
        "The password is incorrect. My password was stolen yesterday. The password is encrypted.",
        "The secret: patience. First pass: tidy up. Tests pass: 12. The token is expired. Key: value.",
        "Pass the --password flag, or --password-stdin. It uses bearer authentication.",
        "max_tokens: 100000, token_count=123456, bypass=enabled, sort_key=created, PWD=/srv/app",
        'password = request.form["password"]; connect(password=db_password, token=self.token)',
        "def login(password: str, api_key: Optional[str] = None): token = tokens[0]",
        "DB_PASS=$DB_PASS PASSWORD=${PASSWORD} password: <your password> api_key: {{ key }} password: ****",
        "docker run -u 1000:1000 -p 8080:80 app; mkdir -p logs; mysql -p shop; http://localhost:3000/@vite",
        "| User | Password | Role |",
        "The password is required, and a token is counted. See KB-12 and order 20240515.",
        "src/components/SettingsPanel/index.test.tsx calls convertUtf8ToBase64String",
        "https://example.com/home/page and react@18.2.0",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert mask(text) == text


def test_a_secret_that_is_labelled_once_is_masked_wherever_it_stands():
    assert mask_together(["Try hunter22", "password: hunter22"]) == ["Try [redacted]", "password: [redacted]"]


def test_a_password_that_is_a_word_spoils_no_longer_word():
    assert mask("DB_PASS=postgres for postgresql, as postgres") == "DB_PASS=[redacted] for postgresql, as [redacted]"


def test_a_cut_leaves_no_part_of_a_key():
    assert "ghp" not in shortened(f"some words then {SECRETS[1]}", 30)
