{% extends "common/merge" %}
{# SQL Server checks unique indexes when the statement ends, so rows may trade values without more ado. #}
{% block hint %} WITH (HOLDLOCK){% endblock %}
{% block end %};{% endblock %}
