# At https://api.slack.com/apps choose "Create New App", then "From a manifest". See docs/chat.md.
# This is for Socket Mode. For HTTP, set socket_mode_enabled to false and fill in the two URLs.
display_information:
  name: poolkeeper
  description: Maintenance workflows for HTCondor pools
features:
  bot_user:
    display_name: poolkeeper
  slash_commands:
    - command: /poolkeeper
      description: Look at the pool, or request maintenance
      usage_hint: help
      should_escape: false  # Or Slack would take @gpu for a person.
      # url: https://poolkeeper.example.org/chat/slack
oauth_config:
  scopes:
    bot:
      - commands
      - chat:write
      - chat:write.public
settings:
  socket_mode_enabled: true
  token_rotation_enabled: false
  interactivity:
    is_enabled: true
    # request_url: https://poolkeeper.example.org/chat/slack
