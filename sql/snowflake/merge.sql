{% extends "common/merge" %}
{# Snowflake refuses a row that is matched twice, so rows for another step must not take part. #}
{% block staged %}(SELECT * FROM {{ stage }} AS s WHERE s.sm_flag IN (' '{{ ", 'D'" if deletes }})){% endblock %}
