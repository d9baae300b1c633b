"""Holds the API's responses to its OpenAPI description."""

import re

import jsonschema_rs


class Description:
    def __init__(self, document):
        self._document = document

    def _operation(self, method, path):
        paths = self._document["paths"]
        for template in sorted(paths, key=lambda each: each.count("{")):
            if re.fullmatch(re.sub("{.*?}", "[^/]*", template), path.partition("?")[0]):
                return paths[template][method.lower()]
        raise LookupError(f"{path} is not described")

    def check(self, method, path, status, body):
        """Raises ValueError unless the body fits."""
        response = self._operation(method, path)["responses"][str(status)]
        schema = response["content"]["application/json"]["schema"]
        jsonschema_rs.validate(schema | {"components": self._document["components"]}, body)
