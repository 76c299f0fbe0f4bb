"""Sort a server's error into one of the kinds that the engine acts on."""

import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from typing import Any

from .model import ErrorKind
from .wire import count_at, dig, text_at

# Never the bare word "quota": Gemini words a passing rate limit as OpenAI words an empty account.
_BILLING = re.compile(
    r"insufficient_quota|credit_balance_exhausted|(spend|usage)_limit_(exceeded|reached)|billing_(error|not_active|hard)"
    r"|credit balance is too low|specified (workspace )?api usage limits|insufficient (credits|balance)"
    r"|key limit exceeded|credits are depleted|spending cap|\blimit: 0\b"
)
_TOO_LONG = re.compile(
    r"context_length_exceeded|exceed_context_size|maximum (context|model|prompt) length|request_too_large"
    r"|(prompt|input) (is )?too long|exceed.{0,40}context (window|size|length|limit)|longer than the context"
    r"|input token count.{0,20} exceeds|request too large|greater than max_model_len"
)
_CONTEXT = re.compile(
    r"""(?:n_ctx\W+|max_model_len=(?:max_total_tokens=)?
    |(?:context|model|prompt)\ (?:length|window|size)\ (?:is\ |of\ |\()?
    |tokens\ allowed\ \(?|tokens\ >\ |\d\ \+\ \d{1,9}\ >\ |too\ large.{0,200}limit\ )(\d{3,9})""",
    re.VERBOSE,
)
_CEILING = re.compile(
    r"(?:supports at most|tokens: \d+ >|less than or equal to|range of max_tokens \D{0,12}1,)\D{0,2}(\d{3,9})"
)
_LIMIT_TOO_HIGH = re.compile(
    r"max(imum)?[_ ]((completion|output|new)[_ ])?tokens.{0,120}"
    r"(too (large|high|big)|exceed|greater than(?! .?thinking)|less than|at most|range|between|<=)"
)
_REFUSED = re.compile(
    r"content[_ ](filter|policy|management)|invalid_prompt|moderation|flagged|prohibited_content|usage policy"
    r"|bio_policy|policy_violation"
)
_BAD_KEY = re.compile(r"api[_ -]?key|authentication|unauthenticated|unauthorized")
_NO_MODEL = re.compile(r"model_not_found|model.{0,200}(not found|not exist)|(invalid|unknown|not a valid) model")
_UNSUPPORTED = re.compile(
    r"unsupported|not support|deprecated|cannot both|may only be|must be unset|unrecognized|unknown|not permitted"
)
_STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "permission_error": 403,
    "not_found_error": 404,
    "invalid_prompt": 400,
    "bio_policy": 400,
    "misalignment_policy_violation": 400,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "overloaded_error": 529,
    "server_is_overloaded": 529,
}
NO_ROUTE_ADVICE = "For --max-cost to allow for its price, set model.input_price and model.output_price."


@dataclass(frozen=True)
class Failure:
    status: int
    message: str
    details: str
    """The whole error in lower case, for matching."""
    wait: float | None = None
    should_retry: str | None = None
    maybe_billed: bool = False

    @property
    def bad_key(self) -> bool:
        return self.status in (401, 403) or bool(_BAD_KEY.search(self.details))

    @property
    def no_model(self) -> bool:
        return self.status == 404 or (self.status < 500 and bool(_NO_MODEL.search(self.details)))

    @property
    def unsupported(self) -> bool:
        return bool(_UNSUPPORTED.search(self.details))

    @property
    def no_route(self) -> bool:
        return self.status == 404 and "max price" in self.details

    @property
    def needs_responses(self) -> bool:
        return "v1/responses" in self.details or "responses api" in self.details

    @property
    def no_streaming(self) -> bool:
        return bool(re.search(r"\bstream(ing|_options)?\b", self.details))

    def ceiling(self, limit: int) -> int:
        """The token limit to try in the place of one that was too high, or 0."""
        if "tokens" in self.details and (stated := _CEILING.search(self.details)):
            return int(stated[1])
        return 1 << (limit - 1).bit_length() - 1 if limit > 4096 and _LIMIT_TOO_HIGH.search(self.details) else 0

    @property
    def context(self) -> int | None:
        found = _CONTEXT.search(self.details)
        return int(found[1]) if found else None

    @property
    def kind(self) -> ErrorKind:
        if self.status == 402:  # OpenRouter states a wait if only calls in flight hold the credit
            return "billing" if self.wait is None else "retry"
        if _BILLING.search(self.details):
            return "billing"
        if self.status == 413 or _TOO_LONG.search(self.details):
            return "too_long"
        if self.status in (400, 403, 422, 451) and _REFUSED.search(self.details):
            return "refused"
        if self.should_retry in ("true", "false"):
            return "retry" if self.should_retry == "true" else "config"
        passing = self.status in (408, 409, 425, 429, 498, 499) or (self.status >= 500 and self.status != 501)
        return "retry" if passing else "config"


def error_in(data: Any) -> Any:
    """The error that a body reports, whatever the HTTP status; None if it reports none."""
    data = dig(data, 0) or data
    choice = dig(data, "choices", 0)
    if dig(data, "object") == "error" or (dig(data, "type") == "error" and not dig(data, "error")):
        return data
    if dig(choice, "finish_reason") == "error" and not dig(choice, "error") and not dig(data, "error"):
        return "generation failed part of the way through"
    return dig(data, "error") or dig(choice, "error") or dig(data, "response", "error") or None


def read_failure(status: int, headers: Mapping[str, str], error: Any, text: str) -> Failure:
    """`error` is what the body reports, if it is JSON, and `text` the body itself."""
    error = error or re.sub(r"<[^<>]*>", " ", text[:20_000])
    details = (error if isinstance(error, str) else json.dumps(error, ensure_ascii=False))[:20_000]
    # A gateway that gave up waiting, or an error after a 200, leaves a generation behind.
    maybe_billed = status in (504, 524)
    if status < 300:
        code = count_at(error, "code") or 0
        named = _STATUS_OF_TYPE.get(text_at(error, "code")) or _STATUS_OF_TYPE.get(text_at(error, "type"), 502)
        status = code if 400 <= code < 600 else named
        maybe_billed = status >= 500 and status not in (503, 529)  # an overloaded server never began
    message = text_at(error, "message") or text_at(error, "detail") or details
    message += " " + text_at(error, "metadata", "raw")  # what OpenRouter's upstream said
    details = details.lower()
    return Failure(status, message, details, _wait(headers, details), headers.get("x-should-retry"), maybe_billed)


def _wait(headers: Mapping[str, str], details: str) -> float | None:
    in_body = re.search(r"retrydelay\W+([\d.]+)s", details)
    after = headers.get("retry-after", "")
    if (milliseconds := _seconds(headers.get("retry-after-ms", ""))) is not None:
        return milliseconds / 1000
    if (seconds := _seconds(after)) is not None:
        return seconds
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(after):
            return max(0.0, mktime_tz(date) - time.time())
    return _seconds(in_body[1]) if in_body else None


def _seconds(text: str) -> float | None:
    return float(text) if re.fullmatch(r"[0-9]{1,12}(\.[0-9]+)?", text.strip()) else None
