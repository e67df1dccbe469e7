"""A trace for each Workload that ends, over OTLP/HTTP."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from importlib.metadata import version
from typing import Any

import aiohttp
import structlog
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, ArrayValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status
from yarl import URL

from cli.forwarding.sending import post
from history.contract.record.feed import CloudEvent
from history.feed.traces import Attributes, Trace, ends_a_workload
from history.times import EPOCH, TICK
from store.postgres.database import Database
from store.queries.feed.traces import read_trace

_PATH = "/v1/traces"

_log = structlog.get_logger()


@dataclass
class Otlp:
    url: URL
    headers: Mapping[str, str]
    base_url: str | None
    database: Database

    async def deliver(self, session: aiohttp.ClientSession, event: CloudEvent) -> bool:
        if not ends_a_workload(event):
            return False
        step, link = event.data, self.base_url and self.base_url + event.data.link
        trace = await asyncio.to_thread(read_trace, self.database, step.cluster, step.object.uid or "", link)
        # A Workload that finished before its deletion was sent when it finished.
        if trace is None or ((step.type == "deleted" or step.reason == "CopyDeleted") and trace.finished):
            return False
        path = self.url.path.rstrip("/").removesuffix(_PATH) + _PATH
        headers = {"Content-Type": "application/x-protobuf", **self.headers}
        body = export_request(trace).SerializeToString()
        answer = await post(session, self.url.with_path(path, keep_query=True), body, lambda: headers)
        with suppress(DecodeError):
            # The protocol forbids sending them again.
            if rejected := ExportTraceServiceResponse.FromString(answer).partial_success.rejected_spans:
                _log.error(
                    "the receiver rejected spans; its log may say why", spans=rejected, uid=event.subject
                )
        return True


def export_request(trace: Trace) -> ExportTraceServiceRequest:
    request = ExportTraceServiceRequest()
    resource = request.resource_spans.add()
    resource.resource.attributes.extend(_attributes(trace.resource))
    scope = resource.scope_spans.add()
    scope.scope.name, scope.scope.version = "kueue-history", version("kueue-history")
    scope.spans.extend(
        Span(
            trace_id=trace.id,
            span_id=span.id,
            parent_span_id=span.parent,
            name=span.name,
            kind=Span.SPAN_KIND_INTERNAL,
            start_time_unix_nano=_nanoseconds(span.start),
            end_time_unix_nano=_nanoseconds(span.end),
            attributes=_attributes(span.attributes),
            links=[
                Span.Link(
                    trace_id=each.trace_id, span_id=each.span_id, attributes=_attributes(each.attributes)
                )
                for each in span.links
            ],
            status=Status(code=Status.STATUS_CODE_ERROR, message=span.error) if span.error else None,
        )
        for span in trace.spans
    )
    return request


def _nanoseconds(moment: datetime) -> int:
    return min(max(0, (moment - EPOCH) // TICK * 1000), 2**64 - 1)


def _attributes(attributes: Attributes) -> list[KeyValue]:
    return [KeyValue(key=key, value=_value(value)) for key, value in attributes.items() if value is not None]


def _value(value: Any) -> AnyValue:
    if isinstance(value, list):
        return AnyValue(array_value=ArrayValue(values=map(_value, value)))
    field = {bool: "bool_value", int: "int_value", float: "double_value", str: "string_value"}[type(value)]
    return AnyValue(**{field: value})
