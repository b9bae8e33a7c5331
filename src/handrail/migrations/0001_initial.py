import django.db.models.deletion
import django.utils.timezone
import uuid
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):

    initial = True

    dependencies = [
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name='Note',
            fields=[
                ('key', models.CharField(max_length=64, primary_key=True, serialize=False)),
                ('data', models.BinaryField(null=True)),
                ('count', models.PositiveBigIntegerField(default=0)),
                ('expires_at', models.DateTimeField(db_index=True)),
            ],
            options={
                'default_permissions': (),
            },
        ),
        migrations.CreateModel(
            name='Edit',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('username', models.CharField(max_length=255)),
                ('invoker', models.CharField(max_length=64)),
                ('credential', models.CharField(blank=True, max_length=255, verbose_name='token')),
                ('client', models.CharField(blank=True, max_length=255)),
                ('tool', models.CharField(max_length=64)),
                ('undoes', models.UUIDField(blank=True, null=True)),
                ('at', models.DateTimeField(db_index=True, verbose_name='time')),
                ('change', models.UUIDField(db_index=True)),
                ('approver', models.CharField(blank=True, max_length=255)),
                ('type', models.CharField(max_length=200)),
                ('row_id', models.TextField()),
                ('row_digest', models.CharField(db_index=True, max_length=32)),
                ('verb', models.CharField(max_length=8)),
                ('label', models.CharField(max_length=255)),
                ('irreversible', models.CharField(blank=True, help_text='Why it cannot be undone.', max_length=255)),
                ('data', models.TextField()),
                ('user', models.ForeignKey(null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='+', to=settings.AUTH_USER_MODEL)),
            ],
            options={
                'verbose_name_plural': 'history',
                'default_permissions': (),
            },
        ),
        migrations.CreateModel(
            name='Proposal',
            fields=[
                ('username', models.CharField(max_length=255)),
                ('invoker', models.CharField(max_length=64)),
                ('credential', models.CharField(blank=True, max_length=255, verbose_name='token')),
                ('client', models.CharField(blank=True, max_length=255)),
                ('tool', models.CharField(max_length=64)),
                ('undoes', models.UUIDField(blank=True, null=True)),
                ('at', models.DateTimeField(db_index=True, verbose_name='time')),
                ('id', models.UUIDField(primary_key=True, serialize=False)),
                ('data', models.TextField()),
                ('digest', models.CharField(db_index=True, max_length=64)),
                ('targets', models.TextField()),
                ('status', models.CharField(choices=[('waiting', 'Waiting'), ('approved', 'Approved'), ('rejected', 'Rejected')], db_index=True, default='waiting', max_length=8)),
                ('decided_by', models.CharField(blank=True, max_length=255)),
                ('decided_at', models.DateTimeField(blank=True, null=True)),
                ('reason', models.TextField(blank=True)),
                ('change', models.UUIDField(blank=True, null=True)),
                ('user', models.ForeignKey(null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='+', to=settings.AUTH_USER_MODEL)),
            ],
            options={
                'default_permissions': (),
            },
        ),
        migrations.CreateModel(
            name='Token',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('name', models.CharField(blank=True, max_length=100, verbose_name='name')),
                ('digest', models.CharField(editable=False, max_length=64, unique=True)),
                ('prefix', models.CharField(editable=False, max_length=16, verbose_name='prefix')),
                ('read_only', models.BooleanField(default=False, verbose_name='read only')),
                ('tools', models.JSONField(blank=True, null=True, verbose_name='tools')),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now, editable=False, verbose_name='created')),
                ('expires_at', models.DateTimeField(verbose_name='expires')),
                ('last_used_at', models.DateTimeField(editable=False, null=True, verbose_name='last used')),
                ('revoked_at', models.DateTimeField(editable=False, null=True, verbose_name='revoked')),
                ('user', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='handrail_tokens', to=settings.AUTH_USER_MODEL, verbose_name='user')),
            ],
            options={
                'verbose_name': 'token',
                'verbose_name_plural': 'tokens',
            },
        ),
        migrations.CreateModel(
            name='ToolConfiguration',
            fields=[
                ('id', models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ('tool', models.CharField(max_length=64, verbose_name='tool')),
                ('server', models.CharField(blank=True, max_length=150, verbose_name='server')),
                ('name', models.CharField(blank=True, max_length=64, verbose_name='name')),
                ('description', models.TextField(blank=True, verbose_name='description')),
                ('locked', models.JSONField(blank=True, default=dict, verbose_name='locked inputs')),
                ('enabled', models.BooleanField(default=True, verbose_name='switched on')),
            ],
            options={
                'verbose_name': 'tool configuration',
                'verbose_name_plural': 'tool configurations',
                'constraints': [models.UniqueConstraint(fields=('server', 'name'), name='handrail_one_configuration_a_name', violation_error_message='That name is configured there already. Change that row, or the name.')],
            },
        ),
        migrations.CreateModel(
            name='Explorer',
            fields=[
            ],
            options={
                'verbose_name': 'tool explorer',
                'verbose_name_plural': 'tool explorer',
                'permissions': (('use_explorer', 'Can use the tool explorer'),),
                'proxy': True,
                'default_permissions': (),
                'indexes': [],
                'constraints': [],
            },
            bases=('handrail.toolconfiguration',),
        ),
        migrations.CreateModel(
            name='Handle',
            fields=[
                ('id', models.UUIDField(primary_key=True, serialize=False)),
                ('kind', models.CharField(max_length=16)),
                ('data', models.BinaryField()),
                ('weight', models.PositiveBigIntegerField(default=0)),
                ('expires_at', models.DateTimeField(db_index=True)),
                ('user', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='+', to=settings.AUTH_USER_MODEL)),
            ],
            options={
                'default_permissions': (),
                'indexes': [models.Index(fields=['user', 'weight', 'expires_at', 'id'], name='handrail_handle_weight')],
            },
        ),
    ]
