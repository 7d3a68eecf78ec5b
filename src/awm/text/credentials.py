"""Finds the credentials in a text: by their shape, by the name beside them, or by their place in a known syntax.

A place says how much doubt there is, and a value's look must make up for it: anything after `DB_PASSWORD=` is a
secret, while `CACHE_KEY=` needs a value that looks generated.

Hooks run this. So every repetition is bounded or reads its text once, and a pattern is compiled only when a text
holds one of its hints.
"""

import re
from collections.abc import Iterator
from functools import cache, lru_cache

import redact_secret

Span = tuple[int, int]

# How much a value looks like a secret, and so also what a place asks of its value.
NOTHING, WORD, MIXED, GENERATED = range(4)

_WINDOW = 8000
_SHORTEST = 6
# A value is judged by this many characters. One that is a secret is then followed to its end.
_JUDGED = 100

_compiled = cache(re.compile)


def find(text: str) -> Iterator[Span]:
    """Where each credential starts and ends. They come in no order, and may overlap."""
    if len(text) < _SHORTEST:
        return
    # Positions must agree, and this is the one letter whose lower case is longer.
    lower = text.replace("İ", "I").lower()
    yield from _by_shape(text)
    yield from _by_name(text, lower)
    yield from _by_syntax(text, lower)
    yield from _by_company(text, lower)


# What a value looks like.

_STANDS_FOR_ONE = r"""(?xs)
    \$(?:[{(].*|[A-Z_][A-Z0-9_]*(?:\W.*)?|[a-z_][A-Za-z_]*(?:(?:->|[:.\[/]).*)?|\d) | [#%]?\{.* | %\(?\w+(?:%|\)s)
    | %[sv]
  | <[^>]*(?:>.*)? | \[[\w .-]*\]? | \(.* | [@:][a-z_]+ | \\.* | .*(?:\.\.\.|…|\*\*\*|•••|<SECRET>|\$\{|\{\{).*
  | (?:~|\.\.?)?/[a-z_.][\w.-]*(?:/[\w.@-]*)* | /(?:Users|Library)/.* | [A-Z]:\\.* | \w+://.* | --?[a-z][a-z-]*(?:=.*)?
  | \d\.[A-Za-z]+ | (?:[a-z]+\.)+[A-Z][\w$]*@[0-9a-f]+ | [A-Z][A-Za-z]+\{[0-9a-f]*
  | \d{4}-\d\d-\d\d(?:T[\d:.]+Z?)? | [\w-]+(?:[=~><]=|@)\d+\.[\d.]+
  | [A-Za-z_](?:[A-Za-z_.:>-]|(?<=[a-z]{3})\d+)*(?:\((?:[\w$"'{/].*|\).*)?
    |\[(?:["'\]].*|\w+\].*|[a-z_]*[+:-]\w*(?:\].*)?)?|<[A-Za-z]+[>,].*)
  | (?i: (?:[a-z]+[-_]){0,3}x{3,}[-_x]* | (?:.*[-_ ])?your[-_ ]?[a-z].* | .*[-_ ]here | (?:process\.|os\.)?env[.:].*
    | [\w./-]+\.(?:pem|key|crt|p12|p8|jks|json|ya?ml|toml|txt|md|env|xml|[jt]sx?|go|py|rb|sh|java|html)(?::[\d:-]+)?
    | enabled|disabled|true|false|yes|no|on|off|null|nil|none|undefined|empty|unset|required|optional|redacted
  |placeholder|todo|tbd|n/a| str|string|text|int|number|bool|boolean|bytes|any|value
    | (?:sha|md|aes|rsa|base|utf|argon|pbkdf|oauth|ed|[her]s|u?int)-?\d+(?:id|-[a-z-]+)? | v?\d{1,3}(?:\.\d{1,3})+
    | (?:rfc|cve|iso|gpio)[-_]?\d[\d-]* | \d{1,4}\+?-?(?:bit|byte|char|digit|day|hour|min)[a-z]* )
"""
_RUN = r"[A-Z]?[a-z]+|[A-Z]+|\d+"


def _look(value: str) -> int:
    return _look_of_start(value[:_JUDGED])


# Several places may ask about one value.
@lru_cache(maxsize=64)
def _look_of_start(value: str) -> int:
    if len(value) < 3 or not any(map(str.isalnum, value)) or _compiled(_STANDS_FOR_ONE).fullmatch(value):
        return NOTHING
    if _compiled(r"\s").search(value):
        return WORD
    runs = _compiled(_RUN).findall(value)
    # Names are made of words, and generated text changes between digits and cases every few characters.
    in_words = sum(len(run) for run in runs if len(run) > 3 and run.isalpha())
    if len(value) >= 16 and len(runs) >= 5 and in_words < 0.6 * len(value) and not value.replace("-", "").isalpha():
        return GENERATED if _compiled(r"\d|(?:[a-z][A-Z].*){4}").search(value) else WORD
    if len(value) >= 16 and len(runs) > len(value) / 3 and value.isalpha():
        return GENERATED
    if value.isdigit():
        return MIXED if len(value) >= 4 else NOTHING
    return MIXED if len(value) >= 5 and _compiled(r"[\d!@#$%^&+~]|\w[*?]+\w").search(value) else WORD


_QUOTED = r"""(?x)(?:[bru@]?(?=["']))?(?:
    \"\"\"\s?([^"]{1,8000}+)\"\"\" | "((?:[^"\\\n]|\\.){1,8000}+)" | '([^'\n]{1,8000}+)' | `([^`\n]{1,8000}+)`
  | \\"([^"\\\n]{1,8000}+)\\" | &quot;([^&\n]{1,200}+)&quot;
  | «([^»\n]{1,8000}+)» | [“„‘「]([^“”’」\n]{1,200}+)[“”’」]
  | \*\*([^*\s]{1,200}+)\*\* )"""
_BARE = r"""(?:(?!\\[nr"]|</|[;&,]\w[\w ]{0,30}=|&&)[^\s"`，。]"""


def _value_at(text: str, start: int, least: int, least_quoted: int | None = None) -> Span | None:
    """The quoted or bare value that starts there, if it looks enough like a secret."""
    if quoted := _compiled(_QUOTED).match(text, start):
        span = quoted.span(quoted.lastindex or 0)
        value = text[span[0] : span[1]]
        # What starts or ends with a space lies between two strings.
        # Nothing is expanded in single quotes.
        look = _look(value[1:] if quoted[0].startswith("'$") and value[1:2].islower() else value)
        is_secret = value == value.strip(" ") and look >= (least if least_quoted is None else least_quoted)
        return span if is_secret else None
    start += text.startswith(("'", '"'), start)
    bare = _compiled(_BARE + ")++")
    found = bare.match(text, start, start + _JUDGED)
    if not found or _look(_trimmed(found[0])) < least:
        return None
    return start, start + len(_trimmed((bare.match(text, start) or found)[0]))


def _trimmed(bare: str) -> str:
    """Without the punctuation of the sentence or the code around it."""
    return bare.rstrip(".,;:)]}>'\\") if not bare.endswith("...") else bare


# By shape.


def _by_shape(text: str) -> Iterator[Span]:
    # The library's time grows with the square of some texts' length, so it reads in windows that overlap.
    for start in range(0, len(text), _WINDOW):
        for finding in redact_secret.scan(text[start : start + _WINDOW + _WINDOW // 2]):
            # Its guesses from a name are ours to make, below.
            if finding.type != "contextual_secret" and finding.action in ("redact", "block"):
                yield start + finding.start, start + finding.end


# By name.

_HINT = (
    "pass|pw|secret|token|key|auth|cred|pin|psk|salt|pepper|sess|cookie|code|seed|mnemonic|phrase|jwt|otp|licen[sc]e"
    "|community|combination|answer|cv[vc]|_pat|_sk|kennwort|contraseña|senha|wachtwoord|hasło|lösenord|пароль|密码|パスワード|비밀번호"
)
# Chosen by a person, so it may be a plain word.
_PASSWORD = r"""(?x)(?:.*(?:pass(?:word|wd|phrase|code|wort)|pass\ (?:word|phrase|code)|pwd|secret|psk|mnemonic)
    |(?:.*\ )?(?:(?:db|pg|ssh|smtp|mail|ftp|user|root|admin|store|key|require|src|dest|srcstore|deststore)?pass
    |(?:root|bind)?pw|passe|masterauth|(?:seed|recovery|secret)\ (?:phrase|words)|(?:security|secret)\ answer
    |(?:snmp|server|r[ow])\ ?community|community\ string|(?:wi\ ?fi|wlan|wpa\d?|wep|shared)\ key|kennwort|contraseña
    |senha|wachtwoord|hasło|lösenord|пароль)|.*(?:密码|パスワード|비밀번호))"""
# Issued by a program, or a number to type.
_TOKEN = r"""(?x)(?:.*(?:token|credentials?|creds)|(?:.*\ )?(?:(?:api|secret|private|priv|access|account|auth|app
    |application|client|consumer|encrypt(?:ion)?|enc|crypto|aes|hmac|jwt|sign(?:ing)?|master|licen[sc]e|product
    |activation|subscription|service|admin|deploy|recovery|session|stream|unseal|webhook|server
    |root)\ ?key(?:\ base)?|auth|authorization|salt|pepper|jwt|t?otp(?:\ seed)?|pin(?:\ ?code|\ number)?|cv[vc]
    |(?:door|gate|alarm|safe|lock|lockbox|garage|keypad|entry|access|unlock|security|recovery|backup|verification
    |2\ fa|mfa|otp)\ (?:codes?|combination)|.+\ pat))"""
_MAYBE = r".*(?:keys?|key data|sessid|session ?id|cookie|tokens|secrets|passwords|licen[sc]e|seed| sk)"
_NOT_SECRET = r"""(?x)(?:.*\ )?(?:(?:public|pub|publishable|primary|foreign|cache|sort|partition|idempotency|page
    |next|max|continuation|object|row|gpg|host|design|id|pad|[be]os|unk)\ ?(?:key|token)s?|oldpwd
    |(?:use|enable|require|skip|no)\ auth|(?:first|second|one|tests?|render|should|must|all)\ pass)"""
# After one of these, a name is about a secret and does not hold it.
_ABOUT = r"""(?x).*\ (?:file|path|dir|url|uri|endpoint|name|id|ids|ref|arn|type|kind|length|len|size|count|limit|ttl
    |timeout|expir\w+|at|days|age|seconds|ms|policy|field|header|label|prefix|regex|pattern|version|mode|method
    |algorithm|hash|env|var|user|username|usage|error|message|enabled|stdin|reset|hint|format|provider|host|port
    |alias|store|manager|rounds|auth\w*|protection|login|input|check|generator|strength|rule|change|box|form|flow
    |grant)"""


@lru_cache(maxsize=4096)
def _kind(name: str) -> int:
    """What a value must look like at the least to be a secret under this name, or NOTHING if none is."""
    words = [word.lower() for word in _compiled(r"[A-Z]?[^\W\dA-Z_]+|[A-Z]+(?![a-z])|\d+").findall(name)]
    whole = _compiled(r"(?: \d+| value| plain(?: ?text)?| b(?:ase)? 64| hex)+$").sub("", " ".join(words))
    if _compiled(_NOT_SECRET).fullmatch(whole):
        return NOTHING
    if _compiled(_PASSWORD).fullmatch(whole):
        return WORD
    if _compiled(_TOKEN).fullmatch(whole):
        return MIXED
    if _compiled(_ABOUT).fullmatch(whole):
        return NOTHING
    # As in `DB_PASSWORD_STAGING`.
    if _compiled(r"(?:password|passwd|secret|token|api ?key) \w+(?: \w+)?$").search(whole):
        return MIXED if name.isupper() else GENERATED
    return GENERATED if _compiled(_MAYBE).fullmatch(whole) else NOTHING


def _by_name(text: str, lower: str) -> Iterator[Span]:
    hints, position = _compiled(_HINT), 0
    cells_read: set[tuple[int, int]] = set()
    while hint := hints.search(lower, position):
        head = _compiled(r"[\w.-]*+").match(text[max(0, hint.start() - 60) : hint.start()][::-1])
        tail = _compiled(r"[A-Za-z0-9_]{0,60}+(?:[.-][A-Za-z0-9_]{1,30}+){0,4}+").match(text, hint.end())
        assert head and tail
        start, position = hint.start() - head.end(), tail.end()
        name, before = text[start:position], text[max(0, start - 80) : start].rpartition("\n")[2]
        if text.startswith("<SECRET>", start - 1):
            continue
        # In prose, a name may be two words: "API key", "door code".
        previous = before[:-1].rpartition(" ")[2] if name.isalpha() and before.endswith(" ") else ""
        if not (kind := _kind(f"{previous} {name}" if previous.replace("-", "").isalnum() else name)):
            continue
        if found := _beside(text, name, before, position, kind):
            yield found
            position = max(position, found[1])
        elif kind != GENERATED:
            yield from _in_column(text, before, position, kind, cells_read)


def _beside(text: str, name: str, before: str, end: int, kind: int) -> Span | None:
    """The secret that a name announces. `before` is what leads up to the name on its line."""
    is_verdict = name in ("PASS", "Pass") and not _compiled(" ?=").match(text, end)
    if is_verdict and not _compiled(r"(?i)\b(?:user|login)").search(text, max(0, end - 80), end):
        return None
    found = (
        _assigned(text, name, before, end, kind)
        or _passed(text, name, before, end, kind)
        or _stated(text, name, before, end, kind)
    )
    return _listed(text, found) if found and name.lower().endswith("codes") else found


# Keys and tokens that name nothing else, so that plain words count as with a password.
_UNMISTAKABLE = r"(?i)(?:api|secret|private|encryption|signing|master|auth|access).?(?:key|token)$"
# As a cache's entry or a bucket's object is named. A password of words would sooner end in a plain number.
_PLAIN_NAME = r"[a-z]{2,20}+(?:[-_/:.][a-z]{2,20}+|/\d{1,4}+){1,9}+(?:[-_/:.]v\d\d?)?(?![\w+/-]|[:.]?[^\s\"',;:.)])"
_ASSIGNMENT = r"""(?x)(?:\\?["'`]|\*\*|&quot;)?\]?(?:[ ]?:[ ]?&?[\w\[\]?]{3,12}(?=[ ]=[ ])|\[\d*\])?
    (?P<sign>[ \t]{0,40}(?::=|:-|=>|<-|\?=|===?|=|:(?!:)|：)(?:\*\*)?[ \t]{0,40})
    (?P<below>(?:[|>][+-]?)?\r?\n[ \t]{0,40}(?=\S+[ \t]*(?:\r?\n|$))(?!\S+:\s))?
    (?:(?:\[|(?:\[\]byte|String::from|new[ ]String|Some|Secret\w{0,9}|str|bytes|Buffer\.from)\()(?=b?["']))?"""


def _assigned(text: str, name: str, before: str, end: int, kind: int) -> Span | None:
    """`NAME=value`, `name: value`, `"name": "value"` and their like, in settings and in code."""
    if not (sign := _compiled(_ASSIGNMENT).match(text, end)):
        return None
    start, tight = sign.end(), sign["sign"] == "="
    if before.endswith("//") and sign["sign"] == ":" and not name.startswith("_"):
        # The user of a URL.
        return None
    is_setting = name.isupper() and (tight or "_" in name)
    if kind == GENERATED:
        # A variable such as `MAPS_KEY` more often holds a key than names one.
        is_long = is_setting and _compiled(rf"[\"']?+(?![A-Z]+_|{_PLAIN_NAME})[\w+/-]{{12}}").match(text, start)
        return _value_at(text, start, MIXED if is_long else GENERATED)
    if is_setting or _compiled(_UNMISTAKABLE).search(name):
        kind = WORD
    if name.lower() == "token" and _compiled(r"\d{1,7}\b").match(text, start):
        # A count.
        return None
    if kind != WORD or sign["below"] or (_is_label(text, start) and not is_setting):
        is_long = _compiled(r"[\"']?(?:[a-z]{20}|[A-Z]{20})").match(text, start)
        return _value_at(text, start, WORD if is_long else MIXED)
    if found := _value_at(text, start, MIXED, WORD):
        return found
    words = _compiled(r"[a-z]{2,20}(?: [a-z]{2,20}){1,24}(?=\r?\n|$)").match(text, start)
    if words and not before.strip() and name.lower().endswith(("phrase", "psk", "mnemonic")):
        return words.span()
    # A bare word may be a variable, or the start of a sentence.
    found = _value_at(text, start, WORD)
    if not found or (tight and (is_setting or name.startswith("-") or before.endswith((";", "&", "?")))):
        return found
    value, ends_line = text[found[0] : found[1]], _compiled(r"[ \t]*(?:#|\r?\n|\\n|$)").match(text, found[1])
    closes = _compiled(r",(?!\w+=)|\)| ?\}|;(?![\w\"])").match(text, found[1])
    # In brackets after a space, it is an aside in a sentence.
    in_code = (closes and not before.endswith(" (")) or _compiled(r"\w\.\w|^[A-Z]+_").search(value)
    if in_code or (value.lower() != value and _kind(value)) or ("_" in value and _kind(value)):
        return None
    if tight or before.endswith(" /"):
        return found
    if "=" in sign["sign"]:
        return found if ends_line and not before.strip() and not _kind(value) else None
    # A setting has its line to itself, and a sentence that only names a secret goes on after the colon.
    if ends_line and not before.strip(" \t-") and name.islower() and not _compiled(r"\w+ed").fullmatch(value):
        return found
    return None if name.lower() == "secret" and before.strip() else _phrase_at(text, start, closed=True)


def _is_label(text: str, start: int) -> bool:
    """A form's caption or a variable's name, as in `password: "Enter your password"`."""
    label = r"""["'«](?:(?:[A-Za-z]+[ ]){1,12}(?i:password|secret|key|token)|Password\b|[A-Z]+(?:_[A-Z]+)+["'»])"""
    return bool(_compiled(label).match(text, start))


# Each with what precedes the name, what lies between it and its value, and whether the value must be in quotes.
_ARGUMENTS = (
    # define("DB_PASSWORD", "value"), and a default after a variable is read.
    (r"""\(\s?["']#?$""", r"""["'], ?(?:default ?= ?)?""", True),
    (r"", r"""(?:["'][)\]])? (?:\|\||\?\?|or) (?=["'])""", True),
    # setPassword("value")
    (r"(?:\.|->|^\s*)$", r"\(", True),
    # <password>value</password>
    (r"<(?:\w+:)?$", r"(?: [^<>\n]{0,200})?>\s{0,40}(?:<!\[CDATA\[)?(?=[^<\n]{1,200}\s{0,40}(?:</|\]\]))", False),
    (r"<key>$", r"</key>\s{0,40}<string>", False),
    # A name and a value as two fields: XML's attributes, a container's environment.
    (
        r"""(?i)(?:name|key)["']? ?[=:] ?["']?$""",
        r"""(?i)["']?,?\s{1,40}["']?\w{0,9}value["']? ?[=:] ?|["']>(?=\S{1,200}</)""",
        False,
    ),
    (
        r"(?:\bENV|\bsetx?|\bset -\w+|\bset \S*:|SetEnv|#define|^\s*define) ?$",
        r"[ \t]+(?=\S+[ \t]*(?:\r?\n|$)|[\"'])",
        False,
    ),
    (r"secrets? (?:set|put|create) $", r" (?:--body|-b|--value)[ =]", False),
    (r'variable "$', r'" \{[^{}]{0,300}?\bdefault\s{0,20}= ', True),
    # A directive, as in .netrc or a router's settings.
    (
        r"(?i)\b(?:(?:login|machine|username|user|privilege) \S+|config set|enable|snmp-server|"
        r"(?:wi-?fi|ssid|network):? \S+)\s+$",
        r" (?=\S+(?: R[OW])?[ \t]*(?:\r?\n|$))",
        False,
    ),
)


def _passed(text: str, name: str, before: str, end: int, kind: int) -> Span | None:
    """A value that follows its name with no sign between them: an option's, an argument, an element's text."""
    is_option = _compiled(r"--[\w.-]+|-(?!p[A-Z])[A-Za-z._-]+").fullmatch(name) and not before[-1:].strip("`( \t")
    if is_option and text.startswith(" ", end):
        found = _value_at(text, end + 1, kind)
        is_prose = found and text[found[0] : found[1]].islower() and not _is_content(text[found[0] : found[1]])
        return None if is_prose else found
    for precedes, between, quoted in _ARGUMENTS:
        if (gap := _compiled(between).match(text, end)) and _compiled(precedes).search(before):
            least = WORD if kind == MIXED and name.isupper() else MIXED if name.lower() == "pass" else kind
            if (not quoted or text.startswith(("'", '"'), gap.end())) and not _is_label(text, gap.end()):
                found = _value_at(text, gap.end(), least)
                return _to_closing_tag(text, found) if found else None
    return None


def _to_closing_tag(text: str, found: Span) -> Span:
    rest = text[found[0] - 1] == ">" and _compiled(r"[^<\n]{0,200}(?=</)").match(text, found[1])
    return (found[0], rest.end()) if rest else found


def _in_column(text: str, before: str, end: int, kind: int, read: set[tuple[int, int]]) -> Iterator[Span]:
    """The cells under a heading, in a table or a CSV file, and the values of a column that SQL inserts.

    A cell may look like a heading in its turn, so those that were `read` are not read again.
    """
    if "(" in before and (values := _compiled(r"(?i)[\w\"`, ]{0,200}\)\s+values").match(text, end)):
        rows, position, cells = r"\s{0,40},?\s{0,40}\(([^\n]{1,1000}?)\)(?=\s{0,9}(?:[,;]|$))", values.end(), ","
        before = before.rpartition("(")[2]
    elif heading := _compiled(r"(?: ?[,|\t][\w ,|\t-]{0,200}+)?(?=\r?\n)").match(text, end):
        rows, position = r"\r?\n([^\r\n]{1,1000}+)", heading.end()
        cells = next((sign for sign in "|\t," if before.rstrip(" ").endswith(sign)), "")
        kind = max(kind, MIXED)
    else:
        return
    column = _compiled(rf"(?:[^{cells}\n]*+[{cells}]){{{min(before.count(cells), 20)}}} *") if cells else None
    while column and (row := _compiled(rows).match(text, position)):
        if not (cell := column.match(text, *row.span(1))) or (cell.end(), kind) in read:
            return
        read.add((cell.end(), kind))
        position, value = row.end(), text[cell.end() : row.end(1)].partition(cells)[0]
        if found := _value_at(value, 0, kind):
            yield cell.end() + found[0], cell.end() + found[1]


_LINK = r"""(?xi)(?:["'`]|\*\*)?
    (?P<whose>[ ]\([^()\n]{1,40}\)|[ ](?:for|of|to|on|at|in|from|we|i|you|für|de|del|du|do|da|от)
        (?:[ ](?!(?:is|was):)[^\s,;:]{1,60}){1,6}?)??
    (?:(?P<verb>(?:[ ](?:is|are|was|ist|lautet|es|est|é|will[ ]be|should[ ]be|has[ ]been|remains)|['’]s)
          (?:[ ](?:now|still|just|currently|always|actually))?(?:[ ](?:set|changed|reset|updated|rotated)[ ]to)?:?
        |(?:(?:[ ]got)?[ ](?:set|changed|reset|updated|rotated))?[ ](?:to|as)(?![ ](?:the|my|our)\b)
        |[ ][-–—→|]|[ ]->|[ ]?[:=])(?:[ \t]{1,8}|(?<=[:s])\s{1,8})|[ ]?[是为は][:：]?[ ]?)"""


def _stated(text: str, name: str, before: str, end: int, kind: int) -> Span | None:
    """A sentence that gives it away: "the wifi password is …", "use … as the token"."""
    is_password = kind == WORD and not _compiled(r"(?i)pass|secret").fullmatch(name)
    qualified = rf"{_UNMISTAKABLE}|\b(?:shared|client|jwt|app|api|webhook|signing|session) secret$"
    is_password = is_password or bool(_compiled(qualified).search(f"{before[-12:]}{name}"))
    least = max(MIXED, kind)
    if name.lower() in ("token", "auth", "authorization", "salt", "jwt") and not is_password:
        least = MIXED if _compiled(r"[^\n]{0,30}? is [`'\"]?(?=[A-Za-z]*\d)\w{10}").match(text, end) else GENERATED
    if link := _compiled(_LINK).match(text, end):
        # Code hands a variable on, as in `self.password = password`.
        variable = link[0].strip() == "=" and _compiled(r"[A-Za-z_]{1,60}+(?![^\s;,)])").match(text, link.end())
        if variable and (_kind(variable[0]) or name.startswith(("self.", "this."))):
            return None
        is_plain = is_password and _compiled(r"(?i) (?:is|was|ist|lautet|es|est)\b|['’]s|.*(?:set|changed) to").match(
            link["verb"] or ""
        )
        is_told = is_plain or (is_password and _compiled(r"(?i)\b(?:set|changed?|reset) ").search(before))
        if found := _value_at(text, link.end(), least, WORD if is_told or (is_password and link["whose"]) else least):
            return found
        is_answer = is_password and (link["verb"] or "").endswith((":", "=", ">", "→") if link["whose"] else (">", "→"))
        is_answer = is_answer or (is_password and not before.strip() and not link["whose"])
        if (is_told or is_answer) and (found := _phrase_at(text, link.end(), closed=not is_plain)):
            return found
    if (gap := _compiled(r"[ \t]{1,40}(?:[05-9] )?").match(text, end)) and name.lower() != "pass":
        if found := _value_at(text, gap.end(), least, WORD if is_password and text[gap.end() :][:1] != "`" else least):
            return found
        is_given = (
            is_password
            and _compiled(r"(?i)\b(?:with|using|use|enter|try) (?:the )?$").search(before)
            and name.isalpha()
        )
        found = _phrase_at(text, gap.end(), closed=False, most=1) if is_given else None
        if found and not _compiled(_ABOUT).fullmatch(f" {text[found[0] : found[1]].lower().removesuffix('s')}"):
            return found
        # A directive of a configuration file, alone on its line.
        if is_password and not before.strip() and _compiled(r"[a-z_-]{9,}|rootpw|bindpw").fullmatch(name):
            return _phrase_at(text, gap.end(), closed=True, most=1)
    earlier = r"(?i)(?<!\S)(\S++) (?:as|is|for) (?:the|my|our|your|its) (?:[\w-]+ ){0,2}$"
    if before.endswith(" ") and not name.startswith("-") and (told := _compiled(earlier).search(before)):
        is_used = is_password and before[: told.start()].lower().endswith("use ") and _is_content(told[1])
        return _value_at(text, end - len(name) - len(before) + told.start(), WORD if is_used else least)
    # Further on in the sentence, only what looks like nothing but a key.
    later = _compiled(r"(?:[ ,:]{1,3}[A-Za-z'’]{1,15}){0,7}?[ ,:]{1,3}[`\"']?(?=[\w+/-]{20})").match(text, end)
    if later and (found := _value_at(text, later.end(), GENERATED)):
        value = text[found[0] : found[1]]
        return found if value not in (value.lower(), value.upper()) and "." not in value else None
    return None


def _listed(text: str, first: Span) -> Span:
    more = _compiled(r"(?:,?\s(?=[\w-]{0,20}\d)[\w-]{5,20}\b){0,20}").match(text, first[1])
    return first[0], more.end() if more else first[1]


# What a sentence about a password goes on with, where it does not give one: grammar's words, and states.
_NO_CONTENT = r"""(?xi)a|an|the|this|that|these|those|my|your|our|their|its|his|her|it|i|we|you|they|one|some|any
    |all|both|each|no|not|never|now|still|also|only|just|too|very|so|always|already|again|here|there|then|what|which
    |where|when|how|why|who|in|on|at|of|to|for|from|with|by|as|via|per|over|under|about|below|above|and|or|but|if
    |because|unless|though|btw|please|is|are|was|be|been|has|have|can|will|must|should|may|does|do|see|use|ask|same
    |different|other|something|whatever|\w+where|case-\w+|\w+n['’]t|ok|okay|fine|good|bad|right|wrong|(?:in)?correct|(?:in)?valid|weak
    |strong|long|short|blank|null|plain|plaintext|clear|case|(?:in)?secure|(?:un)?safe|(?:un)?known|present|absent
    |ready|old|new|stale|random|unique|secret|private|public|mandatory|optional|necessary|sensitive|default|part
    |enough|set|reset|sent|kept|read|shown|hidden|given|written|taken|lost|gone|left|made|built|option|flag|argument
    |parameter|switch|field|prompt|instead|\w{2,}(?:ed|ing|[^fi]ly|[ai]ble)"""


def _is_content(word: str) -> bool:
    return not _compiled(_NO_CONTENT).fullmatch(word)


def _phrase_at(text: str, start: int, *, closed: bool, most: int = 24) -> Span | None:
    """A password of plain words, which runs up to the first word of grammar. A `closed` one must end its clause."""
    run = _compiled(r"[^\W\d][\w'’-]{0,60}+(?: [^\W\d][\w'’-]{0,60}+){0,24}+(?![(/]|\.\w)").match(text, start)
    if not run:
        return None
    words = run[0].split(" ")
    # Several words in a row with no grammar between them are a passphrase, whichever they are.
    others = [word for word in words if not _is_content(word)]
    if 4 <= len(words) <= most and len(others) <= len(words) / 4 and all(len(word) > 3 for word in others):
        return run.span() if run[0].islower() else None
    taken = next((position for position, word in enumerate(words) if not _is_content(word)), len(words))
    # Alone at the end of its clause, a word such as "spring" is seldom a verb.
    taken += not taken and bool(
        _compiled(r"(?i)(?!miss|work|fail|expir|chang|leak|pend|\w+thing)\w+ing").fullmatch(run[0])
    )
    phrase = " ".join(words[:taken])
    if taken > min(most, 3) or len(phrase) < 4 or not _look(phrase) or (closed and (taken < len(words) or taken > 1)):
        return None
    return start, start + len(phrase)


# By the company it keeps.

_COMPANY = (
    r"pass(?:word|wd|phrase|code|wort)|\b(?:pwd?|creds|credentials|ssid|api key|auth init)\b"
    r"|wi-?fi:|(?<!last )login[=:]|/rp\b"
)
# Letters and digits in one word, or a word with a sign that no name has.
_ODD_WORD = r"""(?x)(?<![\w.@/\\$%#&<{\[-])(?<!://)(?=[\w!@#$%^&*+-]{7})
    (?:[A-Za-z]{1,40}+[!@#$%^&*-]?\d|[A-Za-z]{1,40}+[!@#$%^*][A-Za-z])[\w!@#$%^&*+-]{0,60}+(?![(/=\\]|[.:]\w)"""
_NO_PASSWORD = r"""(?x)[0-9a-f-]+|[A-Z]+-\d+|\w+_\w+|.*\*\*|[a-z]+-\d{1,2}
    |(?i:(?:base|sha|md|aes|utf|oauth|argon|pbkdf|win|arm|amd|ipv|http|html|python|android|ios|iphone|windows|wpa|auth
    |log|step|test|user|admin|field|row|view|label|button|text|postgres|mysql)[a-z]*-?\d{1,3}[a-z]*(?:-[a-z]+)?)"""
_NEAR = 60


def _by_company(text: str, lower: str) -> Iterator[Span]:
    """However a sentence puts it, a word like `Tr0mbone` close to "password" is one."""
    sign = -1
    for word in _compiled(_COMPANY).finditer(lower):
        # Most stretches have no digit or sign at all, and one search tells that for every word in them.
        if sign < word.start() - _NEAR:
            if not (ahead := _compiled(r"[\d!@#$%^*]").search(text, max(0, word.start() - _NEAR))):
                return
            sign = ahead.start()
        if sign > word.end() + _NEAR + _JUDGED:
            continue
        first = max(0, word.start() - _NEAR // 2)
        breaks = [each.end() for each in _compiled(r"\n|[.?]\s").finditer(text, first, word.start())]
        last = _compiled(rf"(?:(?![.?]\s).){{0,{_NEAR}}}").match(text, word.end())
        start, end = max([first, *breaks]), last.end() if last else word.end()
        for odd in _compiled(_ODD_WORD).finditer(text, start, end + _JUDGED):
            is_apart = odd.end() <= word.start() or word.end() < odd.start() < end
            if is_apart and _look(odd[0]) >= MIXED and not _compiled(_NO_PASSWORD).fullmatch(odd[0]):
                yield odd.span()


# By syntax.


def _option(programs: str, option: str) -> str:
    """The search ends where the next one begins, so that no text is read twice."""
    program = rf"\b(?:{programs})(?= )"
    return rf"{program}(?:(?!{program})[^\n|;&]|(?<=\\)\n){{0,300}}? (?:{option})"


_STRING = r"""(?:"[^"\n]{0,200}"|'[^'\n]{0,200}'|[\w.$]{1,60})"""
_ARGUMENT = r"""(?:"[^"\n]{1,80}"|[^\s-]\S{0,80})"""

# How issuers' keys begin. The library knows them at their usual lengths only.
_PREFIXES = """sk- sk_ rk_ key- pat_ tok_ token_ secret_ api_ whsec_ xoxb- xoxp- ghp_ gho_ ghs_ glpat- hf_ npm_ shpat_
gsk_ xai- r8_ dop_ hvs. ya29. GOCSPX-"""

# Hints in lower case, a pattern, and what the value must look like. It is the pattern's group, or else follows it.
_SYNTAX: tuple[tuple[tuple[str, ...], str, int], ...] = (
    # URLs and connection strings.
    (
        ("://",),
        r"://[^\s:/@\"'<>]{0,100}+(?:@[\w.-]{1,60})?:(?!\d{1,5}[/?#\"',)])([^\s\"`<>]{1,200}?)@"
        r"(?![^\s/@\"'?,]{0,60}@)[\w\[$<{/(]",
        WORD,
    ),
    (("://",), r"https?://([\w-]{12,200}+)(?::x-oauth-basic|:)?@", MIXED),
    (
        ("infura.io", "alchemy.com", "quiknode.pro"),
        r"(?:infura\.io|alchemy\.com|quiknode\.pro)/(?:v\d/)?(?=\w{20})",
        MIXED,
    ),
    (("@tcp(", "@unix("), r"\w:([^\s:]{1,100}?)@(?:tcp|unix)\(", WORD),
    (
        ("oracle", "sqlplus", "expdp", "impdp", "rman"),
        r"(?::thin:|:oci:|\b(?:sqlplus|expdp|impdp|rman target) (?:-\w+ )?)\w{1,40}/([^\s@]{1,100})",
        WORD,
    ),
    ((":5432:", ":*:", ":6432:", ":5433:"), r"[\w*]:(?:[56]43\d|\*):[\w*-]{1,60}:[\w*.-]{1,60}:", WORD),
    (
        ("code=", "sig=", "appid=", "app_id=", "signature="),
        r"(?i)[?&;](?:code|sig|app_?id|[\w-]{0,9}signature)=",
        GENERATED,
    ),
    (("otpauth-migration",), r"otpauth-migration://offline\?data=", MIXED),
    (("wifi:",), r"WIFI:[^\n]{0,100}?\bP:([^;\n]{1,100})", WORD),
    # Addresses that let whoever has them post.
    (("hooks.slack",), r"hooks\.slack\.com/\w{1,20}/([\w/-]{12,200})", WORD),
    (
        ("hook",),
        r"(?i)(?:hooks?(?:b2)?[/.]|hook(?:_url)?[\"']? ?[=:] ?[\"']?https?://)(?:[\w.@-]{1,80}/){0,6}?"
        r"((?=[\w@-]{0,60}\d)[\w@-]{16,200}+(?:/[\w@-]{1,200}+){0,6}+)(?!\.\w)",
        GENERATED,
    ),
    (("discord",), r"discord(?:app)?\.com/api/(?:v\d+/)?webhooks/\d+/([\w-]{16,200})", WORD),
    (("hooks.zapier",), r"hooks\.zapier\.com/hooks/catch/([\w/]{6,60})", WORD),
    (("hc-ping.com", "ifttt.com"), r"(?:hc-ping\.com|/with/key)/([\w-]{16,80})", MIXED),
    # Headers.
    (
        ("authorization",),
        r"(?i)authorization[\"']?\]?[ ]?[:=,]?[ ]?[\"']?"
        r"(?:basic|bearer|token|bot|api-?key|key|ssws|ntlm|negotiate|splunk) ",
        MIXED,
    ),
    (("authorization",), r"(?i)authorization[\"']?: ?[\"']?(?:basic|bearer) ([\w+/=.-]{12,})", WORD),
    (("bearer", "basic "), r"\b(?:[Bb]earer,?|Basic) ", GENERATED),
    (
        ("cookie", "curl"),
        r"(?i)(?:cookie[\"']?[:=] ?|--cookie | -b )[\"']?"
        r"((?:[\w.-]{1,60}=[^\s;\"']{0,300}+; ?){0,20}?[\w.-]{1,60}=[^\s;\"']{12,}+"
        r"(?:; ?(?!path|domain|expires|max-age|samesite)[\w.-]{1,60}=[^\s;\"']++)*+)",
        WORD,
    ),
    # SQL.
    (("identified",), r"(?i)\bidentified (?:with \w{1,40} )?(?:by|as) (?:password )?(?=['\"])", WORD),
    (("identified by",), r"IDENTIFIED BY (?!PASSWORD|RANDOM)|(?i:\buser \S{1,60} identified by )", WORD),
    (("password",), r"(?i)\bpassword(?: for \S{1,80})? ?= ?(?:N(?=')|(?:password|md5|sha1|crypt)\((?='))", WORD),
    (("pragma",), r"(?i)\bpragma (?:re)?key ?= ?", WORD),
    (("setuser",), r"(?i)\bacl setuser [^\n>]{1,100}>", WORD),
    # Commands.
    (("mysql", "mariadb"), _option(r"(?:mysql|mariadb)[\w-]{0,8}", r"-p(?=\S)"), WORD),
    (("7z", "rar "), _option("7z[az]?|unrar|rar", r"-h?p(?=\S)"), WORD),
    (("sshpass",), r"\bsshpass -p ?", WORD),
    (
        ("login", "mongo", "useradd", "usermod", "cqlsh", "cypher-shell", "security "),
        _option(
            r"[a-z]{2,9} login|mongo\w{0,8}|user(?:add|mod)|cqlsh|cypher-shell|security [a-z-]{1,30}",
            r"-p[ =](?!\d{1,5}\b)",
        ),
        WORD,
    ),
    (
        (" -p",),
        r" (?:-[uU]|--user(?:name)?)[ =]?[^\s-]\S{0,60} -[pPW] (?![\d.:]+(?:/\w+)?(?!\S)|warning|notice|-)(?=\S{6})",
        WORD,
    ),
    (("redis-cli", "valkey-cli"), _option("(?:redis|valkey)-cli", "-a |(?i:auth) "), WORD),
    (("auth ",), r"(?m)(?:^|> )AUTH (?:\w{1,40} )?(?=\S+$)", MIXED),
    (
        ("sqlcmd", "bcp ", "sql ", "ipmitool", "mosquitto", "zip ", "ssh-keygen"),
        _option(r"sqlcmd|bcp|[oit]sql|ipmitool|mosquitto_\w{3}|(?:un)?zip|ssh-keygen", "-P ?"),
        WORD,
    ),
    (("ssh-keygen",), _option("ssh-keygen", "-N "), WORD),
    (("ldap", "-password"), _option(r"ldap[a-z]{3,8}|add-[a-z]{1,9}-password", "-w "), WORD),
    (("openssl",), _option("openssl", "-[kK] "), WORD),
    (("snmp",), _option(r"snmp[a-z]{3,8}", "-[cAX] "), WORD),
    (("plink", "pscp", "putty"), _option("plink|pscp|putty", "-pw "), WORD),
    (("freerdp", "psexec", "signtool"), _option(r"x?freerdp|psexec|signtool", "/p[: ]|-p "), WORD),
    (
        ("curl", "http", "lftp", "smb", "rpcclient", "--user", "--auth"),
        r"(?:"
        + _option("curl|https?|lftp|smbclient|rpcclient", "-[uUa] ?")
        + r"|--(?:proxy-)?(?:user|auth)[ =])[\"']?(?!\d+:\d)[\w.@\\/+$-]{0,80}[:,%](?!//)",
        WORD,
    ),
    (("curl",), _option("curl", r"-u [\"']?([\w-]{16,200}):[\"']?(?!\S)"), GENERATED),
    (("htpasswd",), rf"\bhtpasswd (?:-\w+ ){{0,3}}-\w*b\w* (?:-\w+ ){{0,3}}(?:{_ARGUMENT} ){{1,2}}(?=\S)", WORD),
    (
        ("wpa_passphrase", "rabbitmqctl", "net use"),
        rf"(?:wpa_passphrase|rabbitmqctl (?:add_user|change_password)|\bnet user|\bnet use "
        rf"[^\n]{{0,100}}/user:)(?: |(?<=:)){_ARGUMENT} (?!/)",
        WORD,
    ),
    (("mysqladmin", "nmcli"), _option("mysqladmin|nmcli", "password "), WORD),
    (("vault ", "mc "), r"\b(?:vault (?:login|operator unseal)|mc alias set \S{1,60} \S{1,100} \S{1,60}) (?!-)", MIXED),
    (("securestring",), r"(?i)ConvertTo-SecureString (?:-String |-AsPlainText |-Force ){0,3}(?=[\"'])", WORD),
    (("chpasswd",), r"\b(?:echo|printf) [\"']?\w{1,40}:([^\s\"']{1,100})[\"']? ?\| ?(?:sudo )?chpasswd", WORD),
    (
        ("sudo -s", "stdin", "passwd", "with-token", "secret ", "kinit"),
        r"\b(?:echo|printf) (?:-[ne] |['\"]?%s['\"]? )?(?=[^|\n]{1,200}\| ?"
        r"(?:sudo -S|[^|\n]{0,100}(?:-stdin|\bpasswd|--with-token|secrets? (?:create|put|set)|kinit)))",
        WORD,
    ),
    (("| base64",), r"\becho -n [\"']?\w{1,40}:([^\s\"']{1,100})[\"']? \| base64", MIXED),
    # A user and a password side by side, in code and in prose.
    (
        ("creds", "credentials", "login"),
        r"(?i)\b(?:creds|credentials|login)(?::| is| are) [\w.@+-]{2,60} / (?=\S+[ \t]*(?:\n|$))",
        WORD,
    ),
    (
        ("auth", "login", "credential"),
        rf"(?i)(?:auth\w{{0,12}}|login|credentials?)(?: ?= ?)?\( ?{_STRING}, ?(?=[\"'])",
        WORD,
    ),
    (("connect", "pdo("), rf"(?:getConnection|mysqli?_connect|new PDO)\({_STRING}, ?{_STRING}, ?(?=[\"'])", WORD),
    (
        ("jwt.", "hmac", "wifi.begin"),
        rf"(?:\bjwt\.(?:sign|verify|encode|decode)|createHmac|WiFi\.begin)\("
        rf"(?:{_STRING}|\{{[^{{}}\n]{{0,200}}\}}), ?(?=[\"'])",
        WORD,
    ),
    (("fernet(", "hmac.new("), r"(?:Fernet|hmac\.new)\((?=b?[\"'])", WORD),
    (
        ("log in", "login", "logon", "sign in", "cred", "account", "pass"),
        r"(?i)\b(?:log ?[io]n|sign in|credentials|creds|account|user(?:name)?/pass(?:word)?)"
        r"(?: [\w.-]{1,30}){0,5}?(?::| is| are| with| as| using) `?[\w.@+-]{2,60}`?(?: / |[/:](?!/)| and )"
        r"(?![\w./-]{0,80}/|\d{1,5}\b)",
        MIXED,
    ),
    (("@",), r"\w@[\w-]{1,60}+(?:\.[a-z]{2,20}+){1,3}(?: / |:)(?=[^\s/]{0,40}[A-Z!#])(?![^\s/]{0,100}/)", MIXED),
    (
        (" code ", "combination"),
        r"(?i)\b(?:code|combination) (?:for|to) (?:the|my|our) (?:\w{1,20} )?"
        r"(?:door|gate|alarm|safe|lock|lockbox|garage) is ",
        MIXED,
    ),
    # Shapes that the library does not know: key blocks that are cut short, password hashes, and our own keys.
    (
        ("private key",),
        r"(-----BEGIN [A-Z ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
        r"(?:(?:\s|\\n)*+(?:[A-Za-z0-9+/=]{16,}+|(?:Proc-Type|DEK-Info): \S++))++)",
        NOTHING,
    ),
    (("private-lines",), r"Private-Lines: \d+\s+((?:[A-Za-z0-9+/=]{16,}+\s?)++)", NOTHING),
    (
        ("$2", "$1$", "$5$", "$6$", "$y$", "$apr1", "$argon2"),
        r"(\$(?:2[aby]|[156y]|apr1|argon2id?)\$[\w./$=,+]{20,}+)",
        NOTHING,
    ),
    (("age-secret",), r"(AGE-SECRET-KEY-1[A-Z0-9]{20,}+)", NOTHING),
    (("awm",), r"(awm(?:_[0-9a-f]{12}|s)_[0-9a-f]{48})", NOTHING),
    (tuple(_PREFIXES.lower().split()), rf"(?<![\w/.-])(?:{'|'.join(map(re.escape, _PREFIXES.split()))})", GENERATED),
    (("aiza", "akia", "asia"), r"\b(AIza[\w-]{30,}+|A[KS]IA[A-Z0-9]{16}(?:[ ,:/\t]{1,3}[A-Za-z0-9+/]{40})?)", NOTHING),
    (("eyj",), r"(?<![\w-])(eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]{8,}+)", NOTHING),
    ((":aa",), r"(?<!\d)(\d{8,10}:AA[\w-]{30,}+)", NOTHING),
)


def _by_syntax(text: str, lower: str) -> Iterator[Span]:
    for hints, pattern, least in _SYNTAX:
        if not any(map(lower.__contains__, hints)):
            continue
        position = 0
        while place := _compiled(pattern).search(text, position):
            position = place.end()
            if not place.lastindex:
                if found := _value_at(text, position, least):
                    yield found
                    position = found[1]
            elif _look(place[1]) >= least:
                yield place.span(1)
