"""One module a screen. Every `View` that is defined here gets a tab."""
