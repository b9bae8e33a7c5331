from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("handrail", "0006_repeats"),
    ]

    operations = [
        migrations.CreateModel(
            name="ClientKeys",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("client", models.CharField(max_length=64, unique=True)),
                ("jwks", models.JSONField(null=True)),
                ("url", models.TextField(blank=True)),
                ("required", models.BooleanField(default=True)),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.AddField(
            model_name="oauthsession",
            name="exchange",
            field=models.CharField(blank=True, db_index=True, max_length=64),
        ),
        migrations.AddField(
            model_name="token",
            name="client_id",
            field=models.CharField(blank=True, db_index=True, editable=False, max_length=64, verbose_name="client id"),
        ),
    ]
