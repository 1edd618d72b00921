{% extends "common/merge" %}
{% block overriding %}{{ " OVERRIDING SYSTEM VALUE" if has_identity }}{% endblock %}
