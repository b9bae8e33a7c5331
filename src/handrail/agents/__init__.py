"""This package gives tools to an agent that runs in the site's own process.

Function calling needs no other package. ``handrail.agents.pydantic_ai`` and ``handrail.agents.langchain`` each need
their extra.
"""

from handrail.agents.providers import AnthropicTools, GeminiTools, OpenAIChatTools, OpenAIResponsesTools, Reply
from handrail.agents.toolbox import Toolbox

__all__ = ["AnthropicTools", "GeminiTools", "OpenAIChatTools", "OpenAIResponsesTools", "Reply", "Toolbox"]
