import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('handrail', '0002_sessions'),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name='ClientKeys',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('client', models.CharField(max_length=64, unique=True)),
                ('jwks', models.JSONField(null=True)),
                ('url', models.TextField(blank=True)),
                ('required', models.BooleanField(default=True)),
            ],
            options={
                'default_permissions': (),
            },
        ),
        migrations.CreateModel(
            name='Job',
            fields=[
                ('id', models.UUIDField(primary_key=True, serialize=False)),
                ('title', models.CharField(max_length=255)),
                ('tool', models.CharField(blank=True, max_length=64)),
                ('proposal', models.UUIDField(db_index=True, null=True)),
                ('credential', models.CharField(blank=True, max_length=255)),
                ('connection', models.CharField(blank=True, max_length=255)),
                ('place', models.CharField(blank=True, max_length=64)),
                ('key', models.CharField(blank=True, max_length=64)),
                ('status', models.CharField(default='queued', max_length=14)),
                ('run', models.UUIDField(null=True)),
                ('done', models.FloatField(default=0)),
                ('total', models.FloatField(null=True)),
                ('stage', models.CharField(blank=True, max_length=255)),
                ('reason', models.CharField(blank=True, max_length=255)),
                ('created_at', models.DateTimeField()),
                ('updated_at', models.DateTimeField()),
                ('expires_at', models.DateTimeField(db_index=True)),
                ('questions', models.BinaryField(null=True)),
                ('result', models.BinaryField(null=True)),
                ('call', models.BinaryField(null=True)),
            ],
            options={
                'verbose_name': 'job',
                'verbose_name_plural': 'jobs',
                'default_permissions': (),
            },
        ),
        migrations.CreateModel(
            name='Connection',
            fields=[
            ],
            options={
                'verbose_name': 'connection',
                'verbose_name_plural': 'connections',
                'proxy': True,
                'default_permissions': (),
                'indexes': [],
                'constraints': [],
            },
            bases=('handrail.token',),
        ),
        migrations.AddField(
            model_name='edit',
            name='connection',
            field=models.CharField(blank=True, default='', max_length=255),
        ),
        migrations.AddField(
            model_name='edit',
            name='request',
            field=models.CharField(blank=True, db_index=True, default='', max_length=32),
        ),
        migrations.AddField(
            model_name='oauthsession',
            name='exchange',
            field=models.CharField(blank=True, db_index=True, max_length=64),
        ),
        migrations.AddField(
            model_name='proposal',
            name='connection',
            field=models.CharField(blank=True, default='', max_length=255),
        ),
        migrations.AddField(
            model_name='proposal',
            name='request',
            field=models.CharField(blank=True, db_index=True, default='', max_length=32),
        ),
        migrations.AddField(
            model_name='token',
            name='client_id',
            field=models.CharField(blank=True, db_index=True, editable=False, max_length=64, verbose_name='client id'),
        ),
        migrations.AddField(
            model_name='toolconfiguration',
            name='groups',
            field=models.JSONField(blank=True, default=list, verbose_name='only for groups'),
        ),
        migrations.AlterField(
            model_name='proposal',
            name='status',
            field=models.CharField(choices=[('waiting', 'Waiting'), ('approved', 'Approved'), ('rejected', 'Rejected'), ('withdrawn', 'Withdrawn')], db_index=True, default='waiting', max_length=9),
        ),
        migrations.AddIndex(
            model_name='edit',
            index=models.Index(fields=['connection', 'at'], name='handrail_edit_connection'),
        ),
        migrations.AddIndex(
            model_name='edit',
            index=models.Index(fields=['undoes'], name='handrail_edit_undoes'),
        ),
        migrations.AddIndex(
            model_name='proposal',
            index=models.Index(fields=['connection', 'at'], name='handrail_proposal_connection'),
        ),
        migrations.AddField(
            model_name='job',
            name='user',
            field=models.ForeignKey(null=True, on_delete=django.db.models.deletion.CASCADE, related_name='+', to=settings.AUTH_USER_MODEL),
        ),
    ]
