from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('handrail', '0008_jobs'),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AddIndex(
            model_name='edit',
            index=models.Index(fields=['undoes'], name='handrail_edit_undoes'),
        ),
    ]
