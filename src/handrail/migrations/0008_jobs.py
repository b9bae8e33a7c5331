import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("handrail", "0007_oauth_clients"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Job",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("title", models.CharField(max_length=255)),
                ("tool", models.CharField(blank=True, max_length=64)),
                ("proposal", models.UUIDField(db_index=True, null=True)),
                ("credential", models.CharField(blank=True, max_length=255)),
                ("connection", models.CharField(blank=True, max_length=255)),
                ("place", models.CharField(blank=True, max_length=64)),
                ("key", models.CharField(blank=True, max_length=64)),
                ("status", models.CharField(default="queued", max_length=14)),
                ("run", models.UUIDField(null=True)),
                ("done", models.FloatField(default=0)),
                ("total", models.FloatField(null=True)),
                ("stage", models.CharField(blank=True, max_length=255)),
                ("reason", models.CharField(blank=True, max_length=255)),
                ("created_at", models.DateTimeField()),
                ("updated_at", models.DateTimeField()),
                ("expires_at", models.DateTimeField(db_index=True)),
                ("questions", models.BinaryField(null=True)),
                ("result", models.BinaryField(null=True)),
                ("call", models.BinaryField(null=True)),
                (
                    "user",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "verbose_name": "job",
                "verbose_name_plural": "jobs",
                "default_permissions": (),
            },
        ),
    ]
