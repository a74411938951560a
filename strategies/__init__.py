"""The sample strategies, the sizer and the `Scorecard` analyzer."""
