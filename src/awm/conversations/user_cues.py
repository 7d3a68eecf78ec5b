"""Whether a sentence of the user's will still matter in another conversation. All patterns read `prose.plain` text."""

import re
from typing import Literal

from awm.text.terms import terms

Stated = Literal["decision", "correction", "preference", "fact"]

_FILLER = (
    r"(?:(?:ok|okay|alright|right|so|and|but|also|well|yes|yeah|yep|fine|good|great|cool|thanks|oh|hmm|btw|fyi|then"
    r"|please|just|actually|anyway|hey|hi|sure|nah|no|by the way|one more thing"
    r"|for context|heads up)[,.!:]? (?:- )?){0,4}"
)
_CLAUSE = rf"(?:^|[,;:] | [-–—] |—| so | but ){_FILLER}"
_WE_WILL = r"(?:we(?:'ll| will| should| shall|(?:'re| are|re) going to)|^well|let's|let us|i(?:'ll| will|'m going to))"
_WE_ARE = r"(?:we(?:'re| are|re)|i(?:'m| am))"
# "Keep the monorepo" is a choice, and "keep pushing" or "keep you posted" is not.
_KEEP = r"keep(?! (?:an eye|\w+in[g']|each|you|ya|it up|up|on|at|in touch|\w+ in mind)(?!\w))"
_CHOOSE = (
    r"(?:go (?:with|for)|use|stick (?:with|to)|stay (?:on|with)|switch|adopt|standardi[sz]e|settle|pick|choose|ditch"
    rf"|(?:move|migrate) (?:\S+ ){{0,4}}(?:to|off)|drop(?! an? )|{_KEEP}|store|host|pin|target|cap"
    r"|deprecate|call it|name|not \w+|stop using)"
)
_CHOOSING = (
    r"(?:going (?:with|for)|sticking (?:with|to)|staying (?:on|with)|switching|adopting|standardi[sz]ing|dropping"
    r"|ditching|keeping|(?:moving|migrating) (?:\S+ ){0,4}(?:to|off|from)|deprecating|retiring|sunsetting)"
)
_TASK = (
    r"(?:fix|add|write|create|make|run|show|explain|tell|give|find|look|check|update|change|remove|delete|rename|read"
    r"|refactor|implement|build|list|open|print|generate|help|try|test|review|debug|investigate|draft|bump|set up|see"
    r"|commit|push|revert|translate|summari[sz]e|figure|convert|move|put|send|install|deploy|go|take|start|search)"
)

_QUESTION = re.compile(
    rf"^{_FILLER}(?:(?:what|why|how|where|which|who|when)(?:'s|s| (?:is|are|was|were|do|does|did|should|can|would|will"
    r"|about|many|much|to|if))\b|(?:why|how|which|who)\b|(?:is|are|does|did|can|could|should|would|will|shall|was)\b"
    r"|(?:do|have|don't) (?:we|you|i)\b|(?:do you )?remember (?:when|what|how|why|if|which)\b|remind me\b)"
)
_TAG_QUESTION = re.compile(r", (?:ok|okay|got it|understood|alright)\?$|[,;-] (?:so )?(?:can|could|would) you\b.*")
_UNSURE = re.compile(
    r"\b(?:maybe|perhaps|might|probably|not sure|wonder(?:ing)?|what if|suppose|imagine|pretend|hypothetically|i guess"
    r"|thinking (?:about|of)|considering|undecided|(?:not|n't|never) (?:yet |really )?decided|to decide|whether"
    r"|we could|no idea|don't (?:know|remember|understand)|seems?|if we (?:go|use|switch|decided?|chose|went))\b"
    r"|haven't \w+ed"
)
_PASSING = re.compile(
    r"\b(?:this time|this once|just for (?:now|this)|right now|for a (?:sec|second|moment|minute|bit)|today|tonight|yet"
    r"|for this (?:one|run|task|test|answer|session)|temporarily|yesterday|this morning|never ?mind|don't worry"
    r"|don't bother|call it a (?:day|night)|keep (?:going|working|trying|looking|digging|you posted)|move on|lunch"
    r"|in mind for later|to (?:debug|check|see|find out|inspect|reproduce))\b"
    r"|\b(?:don't|do not)\b.{1,80}\bfor now\b|\blet's\b.{1,60} here(?: instead)?\W*$"
)
_TROUBLE = re.compile(
    r"\b(?:fail(?:s|ed|ing)?|broken?|crash\w*|hangs?|throw\w+|errors?(?! (?:code|message"
    r"|handl|page))|bug|wrong|red|slow|down|flaky|stuck|missing|weird"
    r"|still|again|not working|(?:doesn't|does not|didn't) work|times out|empty|blank|ready|done|fine|great|good)\b"
)
_STANDING = re.compile(
    r"\b(?:(?:from|form) (?:now|here) on|going forwards?|moving forward|in (?:the )?future|henceforth|from today"
    r"|as of (?:now|today)|as a rule|next time|no more|ever again)\b"
)
_EVERYWHERE = re.compile(
    r"\b(?:(?:all|any|every|each)(?: one)?(?: of)?(?: my| our)?(?: other| future| new)? "
    r"(?:projects?|repos?|repositor(?:y|ies)|codebases?)|across (?:my )?(?:projects|repos)"
    r"|(?:whatever|whichever|no matter (?:the|what|which)|regardless of(?: the)?|not (?:just|only)(?: in| for)? this) "
    r"(?:project|repo)|everywhere i work|global (?:rule|preference))\b"
)
_DECLARED = re.compile(
    rf"^{_FILLER}(?:(?:final |my |our |the )?(?:decision|verdict|call|answer)(?: made)?|decided|agreed|settled|adr\S*)"
    r"(?::| -) |\b(?:we|i|team|they)(?:'ve| have| has)?(?: all| finally| just| already)? (?:decided|agreed|settled on"
    r"|chosen?|picked|opted|went with|landed on|voted|standardi[sz]ed|committed to)\b"
    rf"|^{_FILLER}(?:decided|settled on|went with|opted)\b|\b(?:decision|verdict|consensus) (?:is|was)\b"
    r"|\bit's (?:decided|settled|official)\b|\bmade (?:up my mind|the (?:call|decision))\b"
)
_DECISION = re.compile(
    rf"{_WE_WILL}(?: just| definitely| now| also| only| all)? {_CHOOSE}\b|\b{_WE_WILL} be (?:using|{_CHOOSING})"
    rf"|\b{_WE_ARE}(?: now| just| definitely| officially| not)? {_CHOOSING}\b"
    rf"|^{_FILLER}(?:going with|sticking (?:with|to)|staying on|switching to) "
    rf"|{_CLAUSE}(?:go with|stick (?:with|to)|standardi[sz]e on) |(?:^|, )(?!what|how"
    r"|here|there)(?:\S+ ){1,3}it is(?:[,.!]| then|$)"
    r"|\b(?:i|we) want to (?:use|go with|switch to)\b|\blet's do (?!(?:it|that|this|the|a|an|some|one|another)\b)"
    rf"|^{_FILLER}(?:switch|migrate) to \S+ for\b"
    r"|^(?:the|all|our) (?:\S+ ){1,3}will (?:use|live|stay|be \w+ed (?:in|on|as|with|by|per))\b"
    rf"|^{_FILLER}(?:scrap|ditch|abandon|forget) the (?:\S+ ){{1,3}}(?:idea|plan|approach)\b"
    r"|^(?:that's|that is|this is) (?:final|settled|decided|the (?:decision|plan))\b"
    r"|\bis the (?:way to go|winner|one we)|^(?:\S+ ){1,4}wins\b|\bwe (?:won't|will not|no longer)\b"
    r"|\bwe(?:'re| are) not (?:going to|using|doing|supporting)\b|\bthe plan is to\b|\bchange of plans?\b"
    r"|\bwe(?:'ve| have)? (?:switched|moved|migrated|dropped|adopted|replaced)\b|\bis (?:off the table|out of scope)"
    r"|\b(?:we(?:'ll| will)|let's) .*\b(?:instead|rather than|because|since)\b|, (?:that's |it's )?final\b"
    r"|\bwe(?:'ll| will) (?!keep|see|need|talk|get|look|discuss|figure|come|have to|be|deal"
    r"|try|check|find|know|do (?:it|that))"
)
_CORRECTION = re.compile(
    r"^(?:(?:no+|nope|nah|wrong|incorrect|not quite)(?:[,.!:]| -| (?=it's|its |the |we |use ))|correction\b|actually\b"
    r"|(?:that's|that is|you're) (?:wrong|incorrect|outdated|not (?:right|correct|true))|wrong \w+[,:])"
    r"|\bi (?:already )?(?:told you|meant)\b"
)
_CONTRAST = re.compile(r"\b(?:is|are|it's|its|use|uses|be|lives?|runs?|goes|go)\b.{1,80}(?:,| and) not \w")
_ASSERTS = re.compile(
    r"\b(?:is|are|it's|its|uses?|lives?|runs?|goes|needs?|expires?|takes?|returns?|has|should|must|not|never|don't|only|we)\b"
    r"|\b(?:moved|changed|switched) to\b"
)
_VAGUE = re.compile(
    r"\b(?:what i|other (?:one|file|way)|(?:that|this|first|second|last) one(?!')|try again|line \d+)\b"
)
_REMEMBER = re.compile(
    rf"{_CLAUSE}(?:remember(?! to\b)|(?:keep|bear) in mind|don't forget(?! to\b)|note that|note(?=:)|make a note"
    r"|for (?:the record|future reference)|just so you know|important(?=:))\b|^(?:fyi|heads up)\b"
)
_RULE = re.compile(
    rf"(?:{_CLAUSE}|\b(?:we|you|should|must|(?:you|sure|remember|need"
    r"|have) to) )(?:always|never|under no circumstances)\b(?! (?:\w{3,}ing|an?|so|up|there|here|good|great|nice)\b)"
    r"(?! (?:seen|heard|used|had|been|said|asked|got|thought|happy|fails|works)\b)|\b(?:don't|do not) ever\b"
    r"|\bi (?:always|never) (?:want|use|write|run)\b|\bmy preference\b"
    r"|\bi like .{1,60} (?:(?:more|better) than|over) |\bi want (?:all|every) (?!of\b|the\b)"
    r"|\b(?:i|we)(?:'d| would)?(?: really| much| strongly| generally| usually)? (?:prefer|rather)\b"
    r"|\bi (?:really )?(?:hate|dislike|can't stand|don't like|like my|like to keep)\b(?! (?:it|this|that)\b)"
    rf"|{_CLAUSE}(?:prefer|avoid|stop \w+ing|quit \w+ing) |\b(?:rule|convention|policy|preference)(?: here)?(?::| is\b)"
    r"|\b(?:is|are) (?:forbidden|banned|not allowed|off[- ]limits|mandatory)\b"
    r"|^(?:all|every|each|no) .*\b(?:must|should|needs?|ha(?:s|ve) to)\b|^(?:whenever"
    r"|every time|any time) you (?!need|want)"
)
_INSTRUCTION = re.compile(
    rf"{_CLAUSE}(?:(?:don't|do not) (?:use|add|commit|push|put|write|edit|touch|mock|import|run|include)\b"
    r"(?! (?:it|that|this|them|anything|any code)\b)|use .*\b(?:instead of|rather than"
    r"|not|over|for (?:all|every\w*|the)) "
    r"|only use |use \S+ for )|(?<=\w )(?<!\bi )(?<!\bit )(?<!\ba )(?<!that )must "
    r"(?!have \w+(?:ed|en)\b|feel|love|be (?:something|so|such|really|\w+ing)\b)"
)
_FACT = re.compile(
    rf"^{_FILLER}(?:my name is|call me|i(?:'m| am) (?:an? (?:\S+ ){{0,2}}(?:developer|engineer|dev|scientist|designer"
    r"|student|beginner)|the \w+ (?:of|for|on)|new to|based in|colou?r ?blind|on (?:a )?(?:mac|windows|linux|ubuntu))"
    r"|i (?:use|work (?:at|on|in|for|from)|live in|maintain)\b"
    r"|we (?:only |now |don't |do not )?(?:use|deploy|run|host|support|store|keep|target|release|ship|follow|bill)\b"
    r"|we(?:'re| are) (?:using|on)\b|(?:our|this (?:project|repo|app|service|codebase)"
    r"|my (?:team|timezone|editor|shell))"
    r"\b.{0,50}?\b(?:is|are|uses?|runs?|lives?|has|targets?|requires?|supports?)\b)"
)
_SETTING = re.compile(
    r"^(?!(?:it|this|that|there|here|i|if|when|these|they)\b)(?:\S+ ){1,6}?"
    r"(?:(?:lives?|runs?|listens?) (?:in|on|at|under|behind)|(?:is|are) (?:hosted|stored|deployed|owned|managed|capped"
    r"|limited|pinned|generated|kept|located|written in|called|named|on port)|owns"
    r"|(?:has |have |was |were )?(?:moved|changed|switched|renamed) to|(?:is|are) now (?:on|at|in|called|\d+)"
    r"|expires? after|happens? (?:on|every))\b"
    r"|^(?:\S+ ){0,5}(?:port|url|host|hostname|region|limit|cap|timeout|branch|bucket|database|db|deadline|version"
    r"|endpoint|owner|sla|domain|provider|window|password|key|token)(?: (?:for|of|on"
    r"|in)(?: \S+){1,3})? is (?!(?:\w+ing|too|not)(?: |\.?$))"
)
_REQUEST = re.compile(rf"^{_FILLER}(?:(?:now|can you|could you|i (?:need|want) you to) )?{_TASK}\b")
_LEAD = re.compile(rf"^{_FILLER}")
_HEADINGS: dict[str, Stated] = {
    "decision": "decision", "decisions": "decision", "decided": "decision", "rules": "preference",
    "conventions": "preference", "preferences": "preference", "remember": "fact",
}  # fmt: skip
_EMPTY_WORDS = frozenset(
    terms(
        "let's lets go going use keep stick one option first second approach plan idea way thing suggestion ok okay "
        "yes sounds good great fine decided agreed always never remember prefer wrong right thanks please simple now "
        "actually nope correct meant told sure yeah we'll i'll that's it's don't stop true quite instead think need "
        "final settled"
    )
)


def stated(said: str, heading: str = "") -> Stated | None:
    said = _TAG_QUESTION.sub("", said)
    if is_asking(said):
        return None
    if _DECLARED.search(said) and not _UNSURE.search(said.partition(",")[0]):
        return "decision"
    if _UNSURE.search(re.split(r"\b(?:because|since)\b", said)[0]):
        return None
    if _STANDING.search(said):
        return "decision" if _DECISION.search(said) or re.search(r"\bwe\b", said) else "preference"
    if _REMEMBER.search(said):
        return "preference" if _RULE.search(said) else "fact"
    if _PASSING.search(said):
        return None
    if _is_correction(said):
        return "correction"
    if _RULE.search(said):
        return "preference"
    if _DECISION.search(said):
        return "decision"
    if _REQUEST.match(said):
        return _HEADINGS.get(heading.rpartition(" ")[2])
    if _INSTRUCTION.search(said) or (holds_everywhere(said) and not _TROUBLE.search(said)):
        return "preference"
    if not _TROUBLE.search(said) and (_FACT.match(said) or _SETTING.match(_LEAD.sub("", said))):
        return "fact"
    return _HEADINGS.get(heading.rpartition(" ")[2])


def is_asking(said: str) -> bool:
    return said.rstrip("!) ").endswith(("?", "？")) or bool(_QUESTION.match(said))


def is_request(said: str) -> bool:
    return bool(_REQUEST.match(said))


def holds_everywhere(said: str) -> bool:
    return bool(_EVERYWHERE.search(said))


def names_something(said: str) -> bool:
    """ "Let's go with that one" is a decision, but tells a later reader nothing."""
    return any(len(term) > 1 and term not in _EMPTY_WORDS for term in terms(said))


def _is_correction(said: str) -> bool:
    if _VAGUE.search(said):
        return False
    if opening := _CORRECTION.search(said):
        rest = said[opening.end() :].lstrip(" ,:")
        return bool(_ASSERTS.search(rest)) and not (_TROUBLE.search(rest) or _REQUEST.match(rest))
    return bool(_CONTRAST.search(said)) and not (_TROUBLE.search(said) or _REQUEST.match(said))
