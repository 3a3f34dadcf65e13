"""Decide what each column is, and which says whose a row is, by names and by what the columns hold."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, TypeAlias

import numpy as np

from ...core.shield_policy import CLASSES
from .columns import FrameColumn, Kind, read_columns
from .personal import is_personal
from .text import DATE

ColumnClass: TypeAlias = Literal["identifier", "quasi-identifier", "measure", "open"]


def _named(words: str, anywhere: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{words})s?\b|{anywhere}")


_PERSON = _named(
    "(?:first|last|full|given|family|middle|maiden|nick|user|sur|fore|f|l)?name|nom|prenom|nombre|apellido"
    "|vorname|nachname|patient|customer|client|employee|doctor|physician|owner|author|contact|kin|passenger"
    "|subject|participant|respondent|person|member|user|student|holder|manager|supervisor|payee|payer"
    "|individual|donor|borrower|applicant|beneficiary|pupil|worker|player",
    "(?:患者|病人|客户|顾客|员工|学生|用户|会员|家属|医生|医师|负责人|监护人)(?:名|名称)?$"
    "|姓|名字|名前|氏名|联系人|聯絡人|이름|성명|имя|фамилия",
)
_THING = _named(
    "drug|product|item|site|hospital|clinic|region|country|city|state|department|dept|category|class|group"
    "|type|test|model|feature|brand|store|species|plan|status|segment|arm|count|age|sex|gender"
    "|role|level|tier|outcome|race|diagnosis|cohort|ward|unit|icd|diag|dx|drg|cpt|loinc|procedure|medication"
    "|lab|specialty|disease|condition|disposition|source|school|course|team|company|job|occupation|branch"
    "|district|county|province|borough|zone|channel|event|treatment|study|itemid|service|method|opt",
    "药|类|品牌|型号|产品|商品|科室|部门|医院|病区|诊断|疾病|手术|项目|学校|省份|门店",
)
_IDENTIFIER = _named(
    "id|uid|uuid|guid|pid|mrn|ssn|sin|nhs|nino|npi|passport|licen[cs]e|iban|e ?mail|phone|telephone|tel"
    "|mobile|fax|address|addr|street|ip|url|serial|vin|imei|password|token|identifier|accession|barcode|login"
    "|seqn|(?:patient|subject|subj|usubj|user|customer|member|person|record|case|order|emp)id"
    "|(?:account|acct|card|record|policy|member|case|patient|subject|customer|employee|chart|claim|invoice"
    "|order|badge|security|insurance|emp|cust|staff|student|client) ?(?:no|nr|num|number|code|key|ref)",
    "编号|編號|身份证|身份證|证件|护照|电话|電話|手机|手機|邮箱|郵箱|地址|住址|病历号|住院号|门诊号|卡号|账号|工号|学号"
    "|姓名|联系方式|微信|车牌|号码|帐号|(?:病案|就诊|医保|社保|订单|会员|客户)号",
)
# A number by such a name is an id if it has many values: `loan_no` has, and `visit_no` has not.
_NUMBERED = re.compile(r"(?:\w (?:no|nr|nbr|number|key|ref)|^(?:acct|account|emp|cust|staff|badge|card))$")
_KEY = r" ?(?:u?u?id|no|nr|nbr|num|number|code|key|ref|sk|identifier|编?号码?|编码|代码)"
# Who the rows are about, unlike their doctor or payee, or a patient's visit or note.
_WHO = (
    r"(?:\b(?:patient|pat|pt|customer|client|employee|passenger|subject|participant|respondent"
    r"|person|individual|member|user|student|pupil|child|(?:card|policy)?holder|emp|cust|subj|usubj|staff"
    r"|worker|donor|borrower|applicant|candidate|beneficiary|bene|enrollee|resident|guest|visitor|player)"
    r"|患者|病人|病患|客户|客戶|顾客|消费者|员工|員工|职工|学生|學生|用户|用戶|会员|會員|受试者|参保人|居民)"
)
# What tells people apart, best first. One person can hold several accounts, and have many visits.
_PERSON_KEYS = (
    re.compile(
        rf"{_WHO}{_KEY}$|\b(?:mrn|ssn|nhs|nino|pid|eid|seqn|national id|medical record|passport)(?:{_KEY})?$"
        r"|^response ?id$|(?:身份[证證]|[工学學]号|病[历歷案][号號]|[社医]保卡?号)[号號]?[码碼]?$"
    ),
    re.compile(
        rf"{_WHO} ?(?:(?:full )?name|e ?mail|姓?名称?)?$|^(?:(?:full ?)?name|e ?mail(?: address)?|姓名)$"
    ),
    re.compile(rf"(?:\bacc(?:oun)?t(?:{_KEY})?|[账帐]号码?)$"),
    re.compile(
        rf"\b(?:visit|encounter|admission|hadm|(?:icu)?stay|episode|case|claim|household|device|order|session|card"
        rf"|policy|loan|study|record){_KEY}$|^(?:u?u?id|guid|编号|phone|mobile)$|(?:住院|门诊|就诊|订单|卡|手机)号码?$"
    ),
)
_BIRTH = _named("dob|dod|born|birth|birthday|birthdate|death|died", "出生|生日|死亡")
_TEXT = re.compile(
    r"(?:\b(?:note|comment|remark|narrative|text|message|feedback)s?\b|备注|備註|主诉|病史|留言)"
    r"(?!.*(?:type|category|status|类型|类别)$)"
)
_QUASI = _named(
    "age|sex|gender|race|ethnicity|zip|zipcode|postcode|postal|plz|fips|tract|city|county|lat|latitude|lon|lng"
    "|longitude|dob|dod|birth|birthday|birthdate|yob|date|timestamp",
    "年龄|年齡|性别|性別|民族|邮编|郵編|出生|生日|日期|经度|纬度|籍贯|岁|城市|区县",
)
_AMOUNT = _named(
    "count|total|mean|rate|score|amount|length|weight|minute|day|charge|cost|per|n|num"
    "|price|salary|income|revenue|balance|value|call|visit(?=s)|population|pop",
    "数量|次数|人数|金额|费用|费$|时长",
)
_FULL_NAME = re.compile(r"[^\W\d_a-z][^\s\d]{0,30}(?: [^\s\d]{1,30}){1,4}|[一-鿿가-힣]{2,4}")
# The commonest in China, which most people there have.
_SURNAMES = (
    "王李张張刘劉陈陳杨楊黄黃赵趙吴吳周徐孙孫马馬朱胡郭何林高罗羅郑鄭梁谢謝宋唐许許邓鄧韩韓冯馮曹彭曾肖田董"
    "潘袁蔡蒋蔣余于杜叶葉程魏苏蘇吕呂丁任卢姚沈钟姜崔谭陆范汪廖石金韦贾夏付方邹熊白孟秦邱侯江尹薛"
)
_NAME_OR_CODE = re.compile(
    rf"[^\W\d_a-z][^\s\d]{{1,30}} [^\W\d_a-z][^\d]{{1,40}}$|[{_SURNAMES}][一-鿿]{{1,2}}$"
    r"|\S{0,40}\d{3}\S{0,40}$"
)
_WORD_BREAK = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z\d])|(?<=[一-鿿])(?=[A-Za-z])|(?<=[A-Za-z])(?=[一-鿿])")
_MANY = 30
_LONG = 1_000_000


def classify(frame: Any, k: int) -> dict[str, ColumnClass]:
    """The class of each column of a pandas, polars or pyarrow frame, and of each level of a pandas index.

    - identifier: every value is protected. Ids, names, contact details and free text.
    - quasi-identifier: dates and labels, which are protected where fewer than `k` people share them.
    - measure: other numbers, which are protected as part of a row.
    - open: booleans, likewise.

    Names are `str(label)`. An index with no name is called `index`.
    """
    classes: dict[str, ColumnClass] = {}
    columns = read_columns(frame)
    for column in columns:
        classes[column.name] = max(class_of(column, k), classes.get(column.name, "open"), key=CLASSES.index)
    numbers = [column for column in columns if column.kind == "number"]
    for ids in [column for column in numbers if classes[column.name] == "identifier"]:
        measures = [column for column in numbers if classes[column.name] == "measure"]
        classes |= dict.fromkeys(_references(ids, measures), "identifier")
    return classes


def _references(ids: FrameColumn, others: list[FrameColumn]) -> list[str]:
    """The columns that hold these ids too, as `reports_to` does. Ids that count up hold any number."""
    samples = {column.name: np.unique(np.array(column.sample(), float)) for column in others}
    samples = {name: some for name, some in samples.items() if len(some) >= 5 and not np.modf(some)[0].any()}
    if not samples or ids.rows > _LONG or _counts_up(ids, 5):
        return []
    known = ids.numbers()
    return [name for name, some in samples.items() if np.isin(some, known).mean() > 0.8]


def _counts_up(column: FrameColumn, slack: float) -> bool:
    """Whether its numbers span little more than its rows."""
    values = np.array(column.sample(), float)
    return len(values) < 2 or bool(np.ptp(values) < slack * column.rows)


def class_by_name(name: str, kind: Kind) -> ColumnClass:
    """For a column whose values are not read, as in a database."""
    words = _words(name)
    if kind in ("boolean", "date", "nested"):
        return "open" if kind == "boolean" else "quasi-identifier" if kind == "date" else "identifier"
    if _is_key(words):
        return "identifier"
    named = _IDENTIFIER.search(words) or (
        _PERSON.search(words) if kind == "text" else _PERSON.fullmatch(words)
    )
    if kind == "text":
        is_secret = (named and not _THING.search(words)) or _TEXT.search(words)
        return "identifier" if is_secret else "quasi-identifier"
    if named and not _THING.search(words) and not _AMOUNT.search(words):
        return "identifier"
    return "quasi-identifier" if _QUASI.search(words) else "measure"


def is_person_id(name: str) -> bool:
    return _is_key(_words(name))


def person_by_name(identifiers: Iterable[str]) -> str | None:
    """Which of these columns says whose a row is, where their values cannot be counted."""
    # A bare `id` is more often the row's own.
    ranked = sorted(identifiers, key=lambda name: len(_words(name)) <= 4)
    return next((name for key in _PERSON_KEYS for name in ranked if key.search(_words(name))), None)


def may_be_person(column: FrameColumn) -> bool:
    """For an identifier. `student` may also be yes, no or part-time, so such a name alone is not enough."""
    name = _words(column.name)
    if column.kind not in ("number", "text") or not any(key.search(name) for key in _PERSON_KEYS):
        return False
    if column.kind == "number" or _is_key(name) or _IDENTIFIER.search(name) or "name" in name:
        return True
    sample = column.sample()
    return len(set(sample)) > _MANY or _mostly(
        sample, lambda t: _NAME_OR_CODE.match(t) or re.search(r"\d", t)
    )


def person_among(counts: Mapping[str, int]) -> str | None:
    """The column that says whose a row is, given each candidate's number of distinct values."""
    ids, named, accounts, records = (
        {name: count for name, count in counts.items() if key.search(_words(name))} for key in _PERSON_KEYS
    )
    # A `user_id` with few values beside `patient_name` is the clerk's. Namesakes merge only a few.
    if ids and 2 * max(ids.values()) >= max(
        (n for name, n in named.items() if _words(name) != "name"), default=0
    ):
        return max(ids, key=ids.__getitem__)
    most = max(named.values(), default=0)
    if people := {name: count for name, count in accounts.items() if count == most} or named or accounts:
        return max(people, key=people.__getitem__)
    # Nothing names a person, so the largest unit that may be one person's is counted.
    return min(records, key=records.__getitem__, default=None)


def _is_key(words: str) -> bool:
    return bool(_PERSON_KEYS[0].search(words)) and not _THING.search(words)


def is_lifelong(name: str) -> bool:
    """Whether a date by this name belongs to a person, and not to an event."""
    return bool(_BIRTH.search(_words(name)))


def class_of(column: FrameColumn, k: int) -> ColumnClass:
    name = _words(column.name)
    if column.kind == "boolean":
        return "open"
    if column.kind == "date":
        return "quasi-identifier"
    if column.kind == "nested":
        return "identifier"
    sample = column.sample()
    levels = len(set(sample))
    if _is_key(name):
        return "identifier"
    # site_id names one of a few places, but hospital_id may be a patient's number there.
    named = bool(_IDENTIFIER.search(name)) and (not _THING.search(name) or levels > _MANY)
    if column.kind == "number":
        return _number_class(column, name, sample, named)
    if holds_dates(sample):
        return "quasi-identifier"
    varied = levels > 2 or len(sample) < 2 * k
    if varied and (named or (_PERSON.search(name) and not _THING.search(name))):
        return "identifier"
    if _mostly(sample, is_personal) or _holds_prose(column.name, sample):
        return "identifier"
    # A sample of a long table cannot tell thousands of diagnoses from values that never repeat.
    unique = len(sample) >= 2 * k and levels > (0.99 if _THING.search(name) else 0.8) * len(sample)
    # With many rows for each person, their names and codes repeat like labels.
    personal = levels > _MANY and not _THING.search(name) and _mostly(sample, _NAME_OR_CODE.match)
    return "identifier" if (unique or personal) and not _QUASI.search(name) else "quasi-identifier"


def holds_dates(sample: list[str]) -> bool:
    return _mostly(sample, lambda text: not text.isdigit() and DATE.match(text))


def _holds_prose(name: str, sample: list[str]) -> bool:
    if _TEXT.search(_words(name)):
        return True
    wordy = _mostly(sample, lambda text: text.count(" ") >= 5 or (len(text) > 15 and text[-2] >= "\u3040"))
    return wordy and len(set(sample)) > min(30, len(sample) / 2)


def is_free_text(name: str, sample: list[str]) -> bool:
    """Prose, other than an address or the like."""
    return _holds_prose(name, sample) and not _IDENTIFIER.search(_words(name))


def holds_names(name: str, sample: list[str]) -> bool:
    return bool(_PERSON.search(_words(name))) or _mostly(sample, _FULL_NAME.fullmatch)


def _number_class(column: FrameColumn, name: str, sample: list[str], named: bool) -> ColumnClass:
    whole = all(text.lstrip("-").isdigit() for text in sample)
    amount = bool(_AMOUNT.search(name))
    if whole and not amount and len(set(sample)) > 2 and (named or _PERSON.fullmatch(name)):
        return "identifier"
    if whole and named and len(sample) <= 2:
        return "identifier"
    if _QUASI.search(name):
        return "quasi-identifier"
    levels = len(set(sample))
    if not whole or amount or levels < 20:
        return "measure"
    one_width = len({len(text) for text in sample}) == 1 and len(sample[0]) >= 7
    if _NUMBERED.search(name) or (one_width and not _mostly(sample, lambda text: text.endswith("00"))):
        return "identifier"
    if levels < len(sample):
        return "measure"
    if column.is_index:
        # With no name it is the row's old position, and a short one is a year or a group.
        return "identifier" if levels > 60 and not re.fullmatch(r"index|level \d+|year", name) else "measure"
    # Amounts spread over as many values as a long table has rows, too, but not evenly.
    gaps = np.diff(np.quantile(np.array(sample, float), [0, 0.25, 0.5, 0.75, 1]))
    return "identifier" if _counts_up(column, 1.5) and gaps.max() < 1.5 * gaps.min() else "measure"


def _words(name: str) -> str:
    return _WORD_BREAK.sub(" ", unicodedata.normalize("NFKC", name)).lower().strip()


def _mostly(sample: list[str], test: Callable[[str], object]) -> bool:
    some = sample[:: max(1, len(sample) // 100)]
    return 2 * sum(bool(test(text)) for text in some) > len(some)
