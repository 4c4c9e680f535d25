"""Decodes export requests with OpenTelemetry's own library, and checks them by its conventions.

Reads a JSON list of bodies in hex. Writes a JSON list with an object for each sample.
"""

import json
import sys

from opentelemetry.proto.collector.profiles.v1development.profiles_service_pb2 import (
    ExportProfilesServiceRequest,
)


def frames(tables, stack):
    for location in (tables.location_table[i] for i in stack.location_indices):
        attributes = (tables.attribute_table[i] for i in location.attribute_indices)
        named = {tables.string_table[a.key_strindex]: a.value.string_value for a in attributes}
        for line in location.lines:
            name = tables.string_table[tables.function_table[line.function_index].name_strindex]
            yield name, named.get("profile.frame.type")


def samples(body):
    request = ExportProfilesServiceRequest.FromString(body)
    request.DiscardUnknownFields()
    assert request.ByteSize() == len(body), "a field is unknown, or of the wrong type"
    tables = request.dictionary
    for name in ("mapping", "location", "function", "attribute", "stack"):
        assert getattr(tables, f"{name}_table")[0].ByteSize() == 0, name
    assert tables.string_table[0] == ""
    assert (tables.link_table[0].trace_id, tables.link_table[0].span_id) == (bytes(16), bytes(8))

    for each in request.resource_profiles:
        resource = {a.key: a.value.string_value for a in each.resource.attributes}
        assert len(resource) == len(each.resource.attributes), "a key is there twice"
        for profile in (profile for scope in each.scope_profiles for profile in scope.profiles):
            assert len(profile.profile_id) == 16
            for sample in profile.samples:
                link = tables.link_table[sample.link_index]
                yield {
                    "resource": resource,
                    "values": list(sample.values),
                    "link": sample.link_index and (link.trace_id.hex(), link.span_id.hex()),
                    "frames": list(frames(tables, tables.stack_table[sample.stack_index])),
                }


print(json.dumps([each for body in json.load(sys.stdin) for each in samples(bytes.fromhex(body))]))
