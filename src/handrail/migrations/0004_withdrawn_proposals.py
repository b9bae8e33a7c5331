from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("handrail", "0003_connections"),
    ]

    operations = [
        migrations.AlterField(
            model_name="proposal",
            name="status",
            field=models.CharField(
                choices=[
                    ("waiting", "Waiting"),
                    ("approved", "Approved"),
                    ("rejected", "Rejected"),
                    ("withdrawn", "Withdrawn"),
                ],
                db_index=True,
                default="waiting",
                max_length=9,
            ),
        ),
    ]
