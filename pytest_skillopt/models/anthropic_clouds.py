"""Claude on Amazon Bedrock and Google's Vertex AI, through the Anthropic SDK's clients for them."""

from __future__ import annotations

import os
import re
from typing import Any, ClassVar

from pytest_skillopt.core.calls import ModelSpec
from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.text import remember_secrets
from pytest_skillopt.models import http
from pytest_skillopt.models.anthropic_messages import MessagesProvider
from pytest_skillopt.models.sdk import require_extra

_BEFORE_CLAUDE_4_7 = re.compile(r"claude-(3|[a-z]+-4(?!-[7-9]))")
_BEFORE_CLAUDE_4_5 = re.compile(r"claude-(3|[a-z]+-4(?!-[5-9]))")


class _Cloud(MessagesProvider):
    """The SDK finds the URL and the credentials, as the cloud's own tools do. Neither cloud lists its models here."""

    url_variable: ClassVar[str]
    first_version: ClassVar[str]

    def __init__(self, spec: ModelSpec) -> None:
        http.require_name(spec)
        url = spec.base_url or os.environ.get(self.url_variable, "")
        super().__init__(spec, url and http.endpoint(spec, url, self.url_variable))

    def _use_first_version(self, body: dict[str, Any], headers: dict[str, str]) -> None:
        body["anthropic_version"] = self.first_version


class Bedrock(_Cloud):
    url_variable = "ANTHROPIC_BEDROCK_BASE_URL"
    first_version = "bedrock-2023-05-31"
    sign_in_advice = "Set AWS_REGION, and run `aws sso login` or set AWS_BEARER_TOKEN_BEDROCK."

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self._key = http.api_key(spec, "AWS_BEARER_TOKEN_BEDROCK", required=False)
        remember_secrets(os.environ.get("AWS_SECRET_ACCESS_KEY", ""))
        if not self._key:
            require_extra(spec, "boto3", "a key in AWS_BEARER_TOKEN_BEDROCK or, for an AWS login, the bedrock extra")

    def _new_client(self, **options: Any) -> Any:
        return self._sdk.AsyncAnthropicBedrock(api_key=self._key or None, **options)

    def _needs_first_version(self) -> bool:
        return super()._needs_first_version() or bool(_BEFORE_CLAUDE_4_7.search(self.spec.name))


class Vertex(_Cloud):
    url_variable = "ANTHROPIC_VERTEX_BASE_URL"
    first_version = "vertex-2023-10-16"
    sign_in_advice = "Run `gcloud auth application-default login` with an account that may use it."

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        for variable in ("ANTHROPIC_VERTEX_PROJECT_ID", "CLOUD_ML_REGION"):
            if not os.environ.get(variable):
                raise InputError(f"the {spec.role} {spec} needs a project and a region. Set {variable}.")
        self._token = http.api_key(spec, spec.api_key_env) if spec.api_key_env else None
        if not self._token:
            require_extra(spec, "google.auth", "the vertex extra")

    @property
    def is_regional(self) -> bool:
        return os.environ.get("CLOUD_ML_REGION") != "global" and not _BEFORE_CLAUDE_4_5.search(self.spec.name)

    def _new_client(self, **options: Any) -> Any:
        return self._sdk.AsyncAnthropicVertex(access_token=self._token, **options)
